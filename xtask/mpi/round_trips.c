/* round_trips BYTES...: rank 0 prints the seconds that a round trip of each size takes. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { ROUNDS = 20 };

int main(int argc, char **argv) {
    int rank = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int place = 1; place < argc; place++) {
        int bytes = (int)strtol(argv[place], NULL, 10);
        char *ball = calloc((size_t)bytes + 1, 1);
        double start = MPI_Wtime();
        for (int round = 0; round < ROUNDS; round++) {
            if (rank == 0) {
                MPI_Send(ball, bytes, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
            }
            MPI_Recv(ball, bytes, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            if (rank == 1) {
                MPI_Send(ball, bytes, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
            }
        }
        if (rank == 0) {
            printf("%.6e\n", (MPI_Wtime() - start) / ROUNDS);
        }
        free(ball);
    }
    MPI_Finalize();
    return 0;
}
