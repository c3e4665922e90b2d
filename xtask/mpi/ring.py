"""A ring through mpi4py. Rank 0 prints the messages sent, their bytes, and a sum of what was received."""

from array import array

from mpi4py import MPI


def main() -> None:
    comm = MPI.COMM_WORLD.Dup()
    following = (comm.rank + 1) % comm.size
    greeting = {"from": comm.rank}
    pickled = comm.isend(greeting, dest=following)
    total: int = comm.recv()["from"]
    pickled.wait()
    inbox = bytearray(8)
    comm.Sendrecv(bytes([comm.rank] * 8), dest=following, recvbuf=inbox)
    sums = array("l", [2, len(MPI.pickle.dumps(greeting)) + len(inbox), total + sum(inbox)])
    comm.Allreduce(MPI.IN_PLACE, sums)
    if comm.rank == 0:
        print(*sums)


if __name__ == "__main__":
    main()
