! A ring through the mpi_f08 module, with persistent requests.
! Rank 0 prints the messages sent, their bytes, and a sum of what was received.
program ring_f08
    use mpi_f08
    implicit none
    integer :: rank, ranks, provided, round, total
    integer, asynchronous :: outbox(2), inbox(2)
    type(MPI_Request) :: requests(2)

    call MPI_Init_thread(MPI_THREAD_FUNNELED, provided)
    call MPI_Comm_rank(MPI_COMM_WORLD, rank)
    call MPI_Comm_size(MPI_COMM_WORLD, ranks)
    call MPI_Recv_init(inbox, 2, MPI_INTEGER, MPI_ANY_SOURCE, 1, MPI_COMM_WORLD, requests(1))
    call MPI_Send_init(outbox, 2, MPI_INTEGER, mod(rank + 1, ranks), 1, MPI_COMM_WORLD, requests(2))
    total = 0
    do round = 1, 3
        outbox = rank + round
        call MPI_Startall(2, requests)
        call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
        total = total + sum(inbox)
    end do
    call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD)
    if (rank == 0) print '(i0, 2(1x, i0))', 3 * ranks, 24 * ranks, total
    call MPI_Finalize()
end program ring_f08
