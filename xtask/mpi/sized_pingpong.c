/* sized_pingpong ROUNDS BYTES: two ranks bounce a message. Rank 0 prints the microseconds that a round took.
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static void bounce(int rank, long rounds, char *ball, int bytes) {
    for (long round = 0; round < rounds; round++) {
        if (rank == 0) {
            MPI_Send(ball, bytes, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
        }
        MPI_Recv(ball, bytes, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (rank == 1) {
            MPI_Send(ball, bytes, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
        }
    }
}

int main(int argc, char **argv) {
    static _Alignas(4096) char ball[1 << 20];
    int rank = 0;
    long rounds = argc > 2 ? strtol(argv[1], NULL, 10) : 0;
    long bytes = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
    if (rounds < 1 || bytes < 0 || bytes > (long)sizeof ball) {
        return 2;
    }
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    bounce(rank, (rounds / 10) + 1, ball, (int)bytes);
    double start = MPI_Wtime();
    bounce(rank, rounds, ball, (int)bytes);
    if (rank == 0) {
        printf("%f\n", (MPI_Wtime() - start) * 1e6 / (double)rounds);
    }
    MPI_Finalize();
    return 0;
}
