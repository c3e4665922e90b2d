/* pingpong ROUNDS [PAUSE_US]: two ranks bounce 8 bytes. Rank 0 prints the nanoseconds that a round took. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv) {
    int rank = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    long rounds = argc > 1 ? strtol(argv[1], NULL, 10) : 1;
    long pause_us = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
    double ball = 0;
    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    for (long round = 0; round < rounds; round++) {
        if (rank == 0) {
            MPI_Send(&ball, 1, MPI_DOUBLE, 1, 0, MPI_COMM_WORLD);
        }
        MPI_Recv(&ball, 1, MPI_DOUBLE, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (rank == 1) {
            MPI_Send(&ball, 1, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD);
        }
        if (pause_us > 0) {
            usleep(pause_us);
        }
    }
    if (rank == 0) {
        printf("%.1f\n", (MPI_Wtime() - start) * 1e9 / (double)rounds);
    }
    MPI_Finalize();
    return 0;
}
