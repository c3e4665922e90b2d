/*
 * patterns SCENE: three ranks use MPI in every way that the tracer has to follow.
 *
 * Messages that could be confused differ in size, so a wrong pairing shows as an unmatched message. Rank 0
 * prints how many messages were sent and their bytes, by the program's own count, and a sum of all received.
 */
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { ROOM = 512, WAYS = 8, THREADS = 3 };
#define WORLD MPI_COMM_WORLD

static int rank, next, previous;
static unsigned char data[ROOM], inbox[WAYS][ROOM];
static atomic_long messages, bytes, checksum;

/* Counts a message that is about to be sent. */
static int counted(int size) {
    messages++;
    bytes += size;
    return size;
}

static void digest(void) {
    for (int way = 0; way < WAYS; way++) {
        for (int at = 0; at < ROOM; at++) {
            checksum += (long)inbox[way][at] * (way + 1);
            inbox[way][at] = 0;
        }
    }
}

static void post(MPI_Request *request, int way, int source, int tag, MPI_Comm comm) {
    MPI_Irecv(inbox[way], ROOM, MPI_BYTE, source, tag, comm, request);
}

static void send_one(int size, int to, int tag, MPI_Comm comm) {
    MPI_Send(data, counted(size), MPI_BYTE, to, tag, comm);
}

static void exchange(int size, int to, int from, MPI_Comm comm) {
    MPI_Sendrecv(data, counted(size), MPI_BYTE, to, 1, inbox[0], ROOM, MPI_BYTE, from, MPI_ANY_TAG, comm,
                 MPI_STATUS_IGNORE);
    digest();
}

/* NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): it knows no completion but MPI_Wait and MPI_Waitall */
static void send_modes(void) {
    static char space[4096];
    MPI_Request receives[WAYS], sends[4];
    MPI_Buffer_attach(space, sizeof space);
    for (int way = 0; way < WAYS; way++) {
        post(&receives[way], way, way % 2 ? MPI_ANY_SOURCE : previous, way % 3 ? MPI_ANY_TAG : 7, WORLD);
    }
    MPI_Barrier(WORLD);
    send_one(0, next, 7, WORLD);
    MPI_Ssend(data, counted(2), MPI_BYTE, next, 7, WORLD);
    MPI_Bsend(data, counted(3), MPI_BYTE, next, 7, WORLD);
    MPI_Rsend(data, counted(4), MPI_BYTE, next, 7, WORLD);
    MPI_Isend(data, counted(5), MPI_BYTE, next, 7, WORLD, &sends[0]);
    MPI_Issend(data, counted(6), MPI_BYTE, next, 7, WORLD, &sends[1]);
    MPI_Ibsend(data, counted(7), MPI_BYTE, next, 7, WORLD, &sends[2]);
    MPI_Irsend(data, counted(8), MPI_BYTE, next, 7, WORLD, &sends[3]);
    /* Completed in the opposite order to that in which they match. */
    for (int way = WAYS - 1; way >= 0; way--) {
        MPI_Wait(&receives[way], MPI_STATUS_IGNORE);
    }
    MPI_Waitall(4, sends, MPI_STATUSES_IGNORE);
    digest();
    MPI_Barrier(WORLD);
}

/* Uses one way of completing requests, once, and says how many it completed. */
static int complete(int way, MPI_Request requests[3], MPI_Status *statuses) {
    int flag = 0, count = 0, indices[3];
    MPI_Status *status = statuses == MPI_STATUSES_IGNORE ? MPI_STATUS_IGNORE : statuses;
    switch (way) {
    case 0:
        MPI_Waitall(3, requests, statuses);
        return 2;
    case 1:
        MPI_Testall(3, requests, &flag, statuses);
        return flag ? 2 : 0;
    case 2:
        MPI_Waitany(3, requests, indices, status);
        return 1;
    case 3:
        MPI_Testany(3, requests, indices, &flag, status);
        return flag;
    case 4:
        MPI_Waitsome(3, requests, &count, indices, statuses);
        return count;
    case 5:
        MPI_Testsome(3, requests, &count, indices, statuses);
        return count;
    default:
        MPI_Test(&requests[requests[2] == MPI_REQUEST_NULL ? 1 : 2], &flag, status);
        return flag;
    }
}

static void completions(void) {
    for (int way = 0; way < 14; way++) {
        MPI_Request requests[3] = {MPI_REQUEST_NULL};
        MPI_Status statuses[3];
        post(&requests[1], 1, previous, 2, WORLD);
        post(&requests[2], 2, previous, 2, WORLD);
        send_one(10 + way, next, 2, WORLD);
        send_one(30 + way, next, 2, WORLD);
        for (int done = 0; done < 2;) {
            int count = complete(way / 2, requests, way % 2 ? statuses : MPI_STATUSES_IGNORE);
            done += count;
            if (count == 0) {
                usleep(100);
            }
        }
        digest();
    }
}

static void persistent(void) {
    MPI_Request requests[2];
    MPI_Datatype strided;
    MPI_Type_vector(5, 2, 3, MPI_INT, &strided);
    MPI_Type_commit(&strided);
    MPI_Recv_init(inbox[0], ROOM / 4, MPI_INT, MPI_ANY_SOURCE, 3, WORLD, &requests[0]);
    MPI_Send_init(data, 1, strided, next, 3, WORLD, &requests[1]);
    MPI_Type_free(&strided);
    MPI_Startall(2, requests);
    counted(40);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    MPI_Start(&requests[0]);
    MPI_Start(&requests[1]);
    counted(40);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    /* Inactive by now, so this completes nothing. */
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
    digest();
}

static void probes(void) {
    MPI_Message first, second;
    MPI_Request request;
    MPI_Status status;
    for (int size = 50; size < 53; size++) {
        send_one(size, next, 4, WORLD);
    }
    MPI_Probe(MPI_ANY_SOURCE, 4, WORLD, &status);
    MPI_Mprobe(MPI_ANY_SOURCE, 4, WORLD, &first, MPI_STATUS_IGNORE);
    for (int found = 0; !found; usleep(100)) {
        MPI_Improbe(previous, 4, WORLD, &found, &second, MPI_STATUS_IGNORE);
    }
    for (int found = 0; !found; usleep(100)) {
        MPI_Iprobe(previous, 4, WORLD, &found, MPI_STATUS_IGNORE);
    }
    MPI_Recv(inbox[2], ROOM, MPI_BYTE, status.MPI_SOURCE, 4, WORLD, &status);
    MPI_Imrecv(inbox[1], ROOM, MPI_BYTE, &second, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Mrecv(inbox[0], ROOM, MPI_BYTE, &first, MPI_STATUS_IGNORE);
    digest();
}

static void non_messages(void) {
    MPI_Request requests[2];
    MPI_Send(data, 1, MPI_BYTE, MPI_PROC_NULL, 0, WORLD);
    MPI_Recv(inbox[0], 1, MPI_BYTE, MPI_PROC_NULL, 0, WORLD, MPI_STATUS_IGNORE);
    post(&requests[0], 0, MPI_PROC_NULL, 0, WORLD);
    post(&requests[1], 1, previous, 99, WORLD);
    MPI_Cancel(&requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    checksum += MPI_Send(data, 1, MPI_BYTE, 1000, 0, WORLD) != MPI_SUCCESS;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
}

/* Receives that take no message, or take one and fail. Those that follow must still find their own. */
static void mishaps(void) {
    MPI_Request requests[2];
    MPI_Message message;
    post(&requests[0], 0, previous, 11, WORLD);
    MPI_Cancel(&requests[0]);
    MPI_Request_free(&requests[0]);
    MPI_Barrier(WORLD);
    for (int size = 20; size < 27; size++) {
        send_one(size, next, 11, WORLD);
    }
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Recv(inbox[0], 1, MPI_BYTE, MPI_ANY_SOURCE, 11, WORLD, MPI_STATUS_IGNORE);
    MPI_Irecv(inbox[0], 1, MPI_BYTE, previous, MPI_ANY_TAG, WORLD, &requests[0]);
    MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
    post(&requests[0], 1, previous, 11, WORLD);
    MPI_Irecv(inbox[0], 1, MPI_BYTE, MPI_ANY_SOURCE, 11, WORLD, &requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
    MPI_Mprobe(previous, 11, WORLD, &message, MPI_STATUS_IGNORE);
    MPI_Mrecv(inbox[0], 1, MPI_BYTE, &message, MPI_STATUS_IGNORE);
    MPI_Sendrecv(data, counted(27), MPI_BYTE, next, 11, inbox[0], 1, MPI_BYTE, previous, 11, WORLD,
                 MPI_STATUS_IGNORE);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
    for (int rest = 0; rest < 2; rest++) {
        MPI_Recv(inbox[1], ROOM, MPI_BYTE, previous, 11, WORLD, MPI_STATUS_IGNORE);
    }
}

static void communicators(void) {
    MPI_Comm twins[2], reversed, side, bridge, merged, ring;
    MPI_Request request;
    int size = 3, periodic = 1, from = 0, to = 0;
    MPI_Comm_dup(WORLD, &twins[0]);
    MPI_Comm_idup(WORLD, &twins[1], &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    send_one(60, next, 5, twins[0]);
    send_one(61, next, 5, twins[1]);
    for (int twin = 1; twin >= 0; twin--) {
        /* The request outlives its communicator's handle. */
        post(&request, twin, previous, 5, twins[twin]);
        MPI_Comm_free(&twins[twin]);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    MPI_Comm_split(WORLD, rank == 0 ? MPI_UNDEFINED : 0, -rank, &reversed);
    if (rank > 0) {
        exchange(62 + rank, rank - 1, MPI_ANY_SOURCE, reversed);
        MPI_Comm_free(&reversed);
    }
    MPI_Comm_split(WORLD, rank == 1, rank, &side);
    MPI_Intercomm_create(side, 0, WORLD, rank == 1 ? 0 : 1, 9, &bridge);
    if (rank > 0) {
        exchange(65 + rank, rank == 1, MPI_ANY_SOURCE, bridge);
    }
    MPI_Intercomm_merge(bridge, rank == 1, &merged);
    MPI_Cart_create(merged, 1, &size, &periodic, 0, &ring);
    MPI_Cart_shift(ring, 0, 1, &from, &to);
    exchange(70 + rank, to, from, ring);
    exchange(73, 0, 0, MPI_COMM_SELF);
    MPI_Sendrecv_replace(inbox[0], counted(74), MPI_BYTE, to, 6, from, 6, ring, MPI_STATUS_IGNORE);
}

static void newer_calls(void) {
#if MPI_VERSION >= 4
    MPI_Request request;
    MPI_Send_c(data, counted(80), MPI_BYTE, next, 8, WORLD);
    MPI_Recv_c(inbox[0], (MPI_Count)ROOM, MPI_BYTE, previous, 8, WORLD, MPI_STATUS_IGNORE);
    MPI_Isendrecv(data, counted(81), MPI_BYTE, next, 8, inbox[1], 81, MPI_BYTE, previous, 8, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    digest();
#endif
}

static void collectives_windows_and_files(void) {
    MPI_Request request;
    MPI_Win window;
    MPI_File file;
    int *cell = NULL;
    MPI_Ibcast(data, 100, MPI_INT, 0, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Alltoall(data, 2, MPI_INT, inbox[0], 2, MPI_INT, WORLD);
    /* MPICH 4.0 misplaces puts into a window of only a few bytes. */
    MPI_Win_allocate(ROOM, sizeof(int), MPI_INFO_NULL, WORLD, &cell, &window);
    MPI_Win_fence(0, window);
    MPI_Put(&rank, 1, MPI_INT, next, 0, 1, MPI_INT, window);
    MPI_Win_fence(0, window);
    checksum += *cell;
    MPI_Win_free(&window);
    MPI_File_open(WORLD, "shared", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    MPI_File_write_at_all(file, (MPI_Offset)rank * 8, data, 8, MPI_BYTE, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
    digest();
}

static void *converse(void *tag_address) {
    int tag = *(int *)tag_address;
    for (int size = 1; size <= 10; size++) {
        MPI_Request requests[2];
        post(&requests[0], tag, previous, tag, WORLD);
        MPI_Isend(data, counted(size + tag), MPI_BYTE, next, tag, WORLD, &requests[1]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    }
    return NULL;
}

static void threads(void) {
    pthread_t workers[THREADS];
    int tags[THREADS];
    for (int thread = 0; thread < THREADS; thread++) {
        tags[thread] = thread;
        pthread_create(&workers[thread], NULL, converse, &tags[thread]);
    }
    for (int thread = 0; thread < THREADS; thread++) {
        pthread_join(workers[thread], NULL);
    }
    digest();
}

/* Wildcards from the first moment, which would catch any message of the tracer's. */
static void ring(void) { exchange(100 + rank, next, MPI_ANY_SOURCE, WORLD); }

/* Many calls that need no partner. */
static void flood(void) {
    for (int round = 0; round < 100000; round++) {
        MPI_Sendrecv(data, counted(1), MPI_BYTE, 0, 0, inbox[0], 1, MPI_BYTE, 0, 0, MPI_COMM_SELF,
                     MPI_STATUS_IGNORE);
    }
}

static void spin(void) {
    int found = 0;
    MPI_Request never, null = MPI_REQUEST_NULL;
    post(&never, 0, 0, 1, MPI_COMM_SELF);
    for (int poll = 0; poll < 1000; poll++) {
        MPI_Test(&never, &found, MPI_STATUS_IGNORE);
        MPI_Test(&null, &found, MPI_STATUS_IGNORE);
        MPI_Iprobe(0, 0, MPI_COMM_SELF, &found, MPI_STATUS_IGNORE);
    }
    MPI_Cancel(&never);
    MPI_Wait(&never, MPI_STATUS_IGNORE);
    for (int poll = 0; poll < 5; poll++) {
        MPI_Message message;
        usleep(10);
        MPI_Improbe(0, 0, MPI_COMM_SELF, &found, &message, MPI_STATUS_IGNORE);
    }
}

static void die(MPI_Comm *comm, int *code, ...) {
    (void)comm;
    (void)code;
    raise(SIGKILL);
}

/* Rank 1 is killed inside MPI_Ssend, once the others have finished the ring. */
static void killed(void) {
    MPI_Errhandler handler;
    ring();
    MPI_Barrier(WORLD);
    if (rank == 1) {
        MPI_Comm_create_errhandler(die, &handler);
        MPI_Comm_set_errhandler(WORLD, handler);
        MPI_Ssend(data, 1, MPI_BYTE, 1000, 0, WORLD);
    }
    pause();
}

/* The other ranks wait for rank 0, which waits for a file. */
static void held(void) {
    while (rank == 0 && access("go", F_OK) != 0) {
        usleep(1000);
    }
    MPI_Barrier(WORLD);
}
/* NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker) */

static void everything(void) {
    send_modes();
    completions();
    persistent();
    probes();
    non_messages();
    communicators();
    newer_calls();
    collectives_windows_and_files();
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*play)(void);
    } scenes[] = {{"everything", everything}, {"threads", threads}, {"ring", ring}, {"spin", spin},
                  {"flood", flood},           {"killed", killed},   {"held", held}, {"mishaps", mishaps}};
    const char *scene = argc > 1 ? argv[1] : "everything";
    int size = 0, provided = 0;
    if (strcmp(scene, "threads") == 0) {
        MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    } else {
        MPI_Init(&argc, &argv);
    }
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    next = (rank + 1) % size;
    previous = (rank + size - 1) % size;
    for (int at = 0; at < ROOM; at++) {
        data[at] = (unsigned char)(at * 7 + rank);
    }
    for (size_t at = 0; at < sizeof scenes / sizeof *scenes; at++) {
        if (strcmp(scene, scenes[at].name) == 0) {
            scenes[at].play();
        }
    }
    long mine[3] = {messages, bytes, checksum}, all[3] = {0};
    MPI_Reduce(mine, all, 3, MPI_LONG, MPI_SUM, 0, WORLD);
    if (rank == 0) {
        printf("%ld %ld %ld\n", all[0], all[1], all[2]);
    }
    MPI_Finalize();
    return EXIT_SUCCESS;
}
