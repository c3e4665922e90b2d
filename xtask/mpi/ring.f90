! A ring through the mpi module, which shares its entry points with mpif.h.
! Rank 0 prints the messages sent, their bytes, and a sum of what was received.
program ring
    use mpi
    implicit none
    integer :: rank, ranks, next, previous, error, which, twin
    integer :: requests(2), status(MPI_STATUS_SIZE)
    integer :: outbox(4), first(4), second(4), total(1), mine(1)

    call MPI_Init(error)
    call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
    call MPI_Comm_size(MPI_COMM_WORLD, ranks, error)
    call MPI_Comm_dup(MPI_COMM_WORLD, twin, error)
    next = mod(rank + 1, ranks)
    previous = mod(rank + ranks - 1, ranks)
    outbox = rank + 1
    first = 0
    second = 0

    call MPI_Irecv(first, 4, MPI_INTEGER, MPI_ANY_SOURCE, 1, twin, requests(1), error)
    call MPI_Irecv(second, 4, MPI_INTEGER, previous, MPI_ANY_TAG, twin, requests(2), error)
    call MPI_Send(outbox, 1, MPI_INTEGER, next, 1, twin, error)
    call MPI_Send(outbox, 2, MPI_INTEGER, next, 1, twin, error)
    call MPI_Waitany(2, requests, which, status, error)
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, error)
    call MPI_Sendrecv(outbox, 3, MPI_INTEGER, next, 2, first, 4, MPI_INTEGER, previous, 2, &
                      MPI_COMM_WORLD, MPI_STATUS_IGNORE, error)

    mine = sum(first) + sum(second)
    call MPI_Allreduce(mine, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, error)
    if (rank == 0) print '(i0, 2(1x, i0))', 3 * ranks, 24 * ranks, total
    call MPI_Finalize(error)
end program ring
