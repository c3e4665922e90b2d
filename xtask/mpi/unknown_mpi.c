/* With -DLIBRARY, an MPI that the tracer does not know, without even a profiling interface. Else its user. */
#include <stdio.h>

int MPI_Init(int *argc, char ***argv);
int MPI_Barrier(long comm);

#ifdef LIBRARY
int MPI_Init(int *argc, char ***argv) { return argc && argv ? 0 : 1; }
int MPI_Barrier(long comm) { return (int)comm + 1; }
#else
int main(int argc, char **argv) {
    int initialised = MPI_Init(&argc, &argv);
    printf("%d %d\n", initialised, MPI_Barrier(41));
    return 0;
}
#endif
