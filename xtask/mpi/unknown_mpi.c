/*
 * With -DLIBRARY, an MPI that the tracer does not know, without even a profiling interface. Else its user.
 * With -DSTANDARD_ABI too, it answers as MPICH does when it is built for the standard ABI of MPI 5.
 */
#include <stdio.h>

int MPI_Init(int *argc, char ***argv);
int MPI_Barrier(long comm);

#ifdef LIBRARY
int MPI_Init(int *argc, char ***argv) { return argc && argv ? 0 : 1; }
int MPI_Barrier(long comm) { return (int)comm + 1; }
#ifdef STANDARD_ABI
int PMPI_Abi_get_version(int *major, int *minor) {
    *major = 1;
    *minor = 0;
    return 0;
}
int PMPI_Get_library_version(char *text, int *length) {
    static const char name[] = "MPICH";
    for (size_t at = 0; at < sizeof name; at++) {
        text[at] = name[at];
    }
    *length = (int)sizeof name - 1;
    return 0;
}
#endif
#else
int main(int argc, char **argv) {
    int initialised = MPI_Init(&argc, &argv);
    printf("%d %d\n", initialised, MPI_Barrier(41));
    return 0;
}
#endif
