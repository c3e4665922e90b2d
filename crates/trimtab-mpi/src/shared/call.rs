//! The MPI calls that are traced, and what each one's arguments mean.

/// What the tracer must do about a call. Numbers are positions in its list of arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Init,
    Finalize,
    /// Only its time is recorded.
    Plain,
    /// As `Plain`, but its time is work rather than waiting.
    File,
    /// As `Plain`, but it may find nothing and be repeated at once.
    Poll {
        flag: usize,
    },
    Send,
    SendInit,
    Recv,
    Irecv,
    RecvInit,
    Start,
    Startall,
    Sendrecv {
        source: usize,
    },
    Isendrecv {
        source: usize,
    },
    Wait(Batch),
    Test(Batch),
    Cancel,
    RequestFree,
    Mprobe,
    Improbe,
    Mrecv,
    Imrecv,
    /// `count` is given where it, and the datatype after it, are valid on every rank.
    Collective {
        comm: usize,
        count: Option<usize>,
    },
    /// Copies the communicator in its first argument.
    Duplicate {
        new: usize,
    },
    /// Makes the communicator in its last argument from the one in its first.
    Derive,
    /// Makes the communicator in its last argument, with no parent common to its members.
    Join,
    CommFree,
}

/// Polls this close together are one wait, with the gaps between them. An interpreter's loop stays below it.
pub const POLL_GAP_NS: u64 = 1000;

impl Role {
    /// Whether the call returns at once, so that a program waits by repeating it.
    pub fn is_poll(self) -> bool {
        matches!(self, Role::Poll { .. } | Role::Test(_) | Role::Improbe)
    }
}

/// Which of its requests a wait or a test completes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Batch {
    One,
    All,
    Any,
    Some,
}

/// Hands the table of calls to a macro: the name, the number of arguments, `large` if MPI 4 has a `_c`
/// variant with 64-bit counts, and the role.
///
/// A call's position is its code in recorded files, so new calls go at the end.
#[doc(hidden)]
#[macro_export]
macro_rules! with_calls {
    ($consumer:ident) => {
        $consumer! {
            Send(6) large => Role::Send;
            Isend(7) large => Role::Send;
            Recv(7) large => Role::Recv;
            Irecv(7) large => Role::Irecv;
            Bsend(6) large => Role::Send;
            Ssend(6) large => Role::Send;
            Rsend(6) large => Role::Send;
            Ibsend(7) large => Role::Send;
            Issend(7) large => Role::Send;
            Irsend(7) large => Role::Send;
            Send_init(7) large => Role::SendInit;
            Bsend_init(7) large => Role::SendInit;
            Ssend_init(7) large => Role::SendInit;
            Rsend_init(7) large => Role::SendInit;
            Recv_init(7) large => Role::RecvInit;
            Start(1) => Role::Start;
            Startall(2) => Role::Startall;
            Sendrecv(12) large => Role::Sendrecv { source: 8 };
            Sendrecv_replace(9) large => Role::Sendrecv { source: 5 };
            Isendrecv(12) large => Role::Isendrecv { source: 8 };
            Isendrecv_replace(9) large => Role::Isendrecv { source: 5 };
            Wait(2) => Role::Wait(Batch::One);
            Test(3) => Role::Test(Batch::One);
            Waitall(3) => Role::Wait(Batch::All);
            Testall(4) => Role::Test(Batch::All);
            Waitany(4) => Role::Wait(Batch::Any);
            Testany(5) => Role::Test(Batch::Any);
            Waitsome(5) => Role::Wait(Batch::Some);
            Testsome(5) => Role::Test(Batch::Some);
            Request_get_status(3) => Role::Poll { flag: 1 };
            Request_free(1) => Role::RequestFree;
            Cancel(1) => Role::Cancel;
            Probe(4) => Role::Plain;
            Iprobe(5) => Role::Poll { flag: 3 };
            Mprobe(5) => Role::Mprobe;
            Improbe(6) => Role::Improbe;
            Mrecv(5) large => Role::Mrecv;
            Imrecv(5) large => Role::Imrecv;
            Barrier(1) => Role::Collective { comm: 0, count: None };
            Ibarrier(2) => Role::Collective { comm: 0, count: None };
            Bcast(5) large => Role::Collective { comm: 4, count: Some(1) };
            Ibcast(6) large => Role::Collective { comm: 4, count: Some(1) };
            Reduce(7) large => Role::Collective { comm: 6, count: Some(2) };
            Ireduce(8) large => Role::Collective { comm: 6, count: Some(2) };
            Allreduce(6) large => Role::Collective { comm: 5, count: Some(2) };
            Iallreduce(7) large => Role::Collective { comm: 5, count: Some(2) };
            Scan(6) large => Role::Collective { comm: 5, count: Some(2) };
            Iscan(7) large => Role::Collective { comm: 5, count: Some(2) };
            Exscan(6) large => Role::Collective { comm: 5, count: Some(2) };
            Iexscan(7) large => Role::Collective { comm: 5, count: Some(2) };
            Gather(8) large => Role::Collective { comm: 7, count: None };
            Igather(9) large => Role::Collective { comm: 7, count: None };
            Gatherv(9) large => Role::Collective { comm: 8, count: None };
            Igatherv(10) large => Role::Collective { comm: 8, count: None };
            Scatter(8) large => Role::Collective { comm: 7, count: None };
            Iscatter(9) large => Role::Collective { comm: 7, count: None };
            Scatterv(9) large => Role::Collective { comm: 8, count: None };
            Iscatterv(10) large => Role::Collective { comm: 8, count: None };
            Allgather(7) large => Role::Collective { comm: 6, count: Some(4) };
            Iallgather(8) large => Role::Collective { comm: 6, count: Some(4) };
            Allgatherv(8) large => Role::Collective { comm: 7, count: None };
            Iallgatherv(9) large => Role::Collective { comm: 7, count: None };
            Alltoall(7) large => Role::Collective { comm: 6, count: Some(4) };
            Ialltoall(8) large => Role::Collective { comm: 6, count: Some(4) };
            Alltoallv(9) large => Role::Collective { comm: 8, count: None };
            Ialltoallv(10) large => Role::Collective { comm: 8, count: None };
            Alltoallw(9) large => Role::Collective { comm: 8, count: None };
            Ialltoallw(10) large => Role::Collective { comm: 8, count: None };
            Reduce_scatter(6) large => Role::Collective { comm: 5, count: None };
            Ireduce_scatter(7) large => Role::Collective { comm: 5, count: None };
            Reduce_scatter_block(6) large => Role::Collective { comm: 5, count: Some(2) };
            Ireduce_scatter_block(7) large => Role::Collective { comm: 5, count: Some(2) };
            Neighbor_allgather(7) large => Role::Collective { comm: 6, count: None };
            Ineighbor_allgather(8) large => Role::Collective { comm: 6, count: None };
            Neighbor_allgatherv(8) large => Role::Collective { comm: 7, count: None };
            Ineighbor_allgatherv(9) large => Role::Collective { comm: 7, count: None };
            Neighbor_alltoall(7) large => Role::Collective { comm: 6, count: None };
            Ineighbor_alltoall(8) large => Role::Collective { comm: 6, count: None };
            Neighbor_alltoallv(9) large => Role::Collective { comm: 8, count: None };
            Ineighbor_alltoallv(10) large => Role::Collective { comm: 8, count: None };
            Neighbor_alltoallw(9) large => Role::Collective { comm: 8, count: None };
            Ineighbor_alltoallw(10) large => Role::Collective { comm: 8, count: None };
            Init(2) => Role::Init;
            Init_thread(4) => Role::Init;
            Finalize(0) => Role::Finalize;
            Abort(2) => Role::Plain;
            Comm_dup(2) => Role::Duplicate { new: 1 };
            Comm_dup_with_info(3) => Role::Duplicate { new: 2 };
            Comm_idup(3) => Role::Duplicate { new: 1 };
            Comm_idup_with_info(4) => Role::Duplicate { new: 2 };
            Comm_create(3) => Role::Derive;
            Comm_create_group(4) => Role::Derive;
            Comm_split(4) => Role::Derive;
            Comm_split_type(5) => Role::Derive;
            Cart_create(6) => Role::Derive;
            Cart_sub(3) => Role::Derive;
            Graph_create(6) => Role::Derive;
            Dist_graph_create(9) => Role::Derive;
            Dist_graph_create_adjacent(10) => Role::Derive;
            Intercomm_merge(3) => Role::Derive;
            Intercomm_create(6) => Role::Join;
            Comm_create_from_group(5) => Role::Join;
            Intercomm_create_from_groups(8) => Role::Join;
            Comm_free(1) => Role::CommFree;
            Comm_disconnect(1) => Role::CommFree;
            Win_create(6) large => Role::Plain;
            Win_allocate(6) large => Role::Plain;
            Win_allocate_shared(6) large => Role::Plain;
            Win_create_dynamic(3) => Role::Plain;
            Win_free(1) => Role::Plain;
            Win_fence(2) => Role::Plain;
            Win_start(3) => Role::Plain;
            Win_complete(1) => Role::Plain;
            Win_post(3) => Role::Plain;
            Win_wait(1) => Role::Plain;
            Win_lock(4) => Role::Plain;
            Win_lock_all(2) => Role::Plain;
            Win_unlock(2) => Role::Plain;
            Win_unlock_all(1) => Role::Plain;
            Win_flush(2) => Role::Plain;
            Win_flush_all(1) => Role::Plain;
            Win_flush_local(2) => Role::Plain;
            Win_flush_local_all(1) => Role::Plain;
            Win_sync(1) => Role::Plain;
            Put(8) large => Role::Plain;
            Get(8) large => Role::Plain;
            Accumulate(9) large => Role::Plain;
            Get_accumulate(12) large => Role::Plain;
            Fetch_and_op(7) => Role::Plain;
            Compare_and_swap(7) => Role::Plain;
            Rput(9) large => Role::Plain;
            Rget(9) large => Role::Plain;
            Raccumulate(10) large => Role::Plain;
            Rget_accumulate(13) large => Role::Plain;
            Win_test(2) => Role::Poll { flag: 1 };
            File_open(5) => Role::File;
            File_close(1) => Role::File;
            File_delete(2) => Role::File;
            File_set_size(2) => Role::File;
            File_preallocate(2) => Role::File;
            File_set_info(2) => Role::File;
            File_set_view(6) => Role::File;
            File_set_atomicity(2) => Role::File;
            File_sync(1) => Role::File;
            File_seek(3) => Role::File;
            File_seek_shared(3) => Role::File;
            File_read(5) large => Role::File;
            File_iread(5) large => Role::File;
            File_read_all(5) large => Role::File;
            File_iread_all(5) large => Role::File;
            File_read_at(6) large => Role::File;
            File_iread_at(6) large => Role::File;
            File_read_at_all(6) large => Role::File;
            File_iread_at_all(6) large => Role::File;
            File_read_shared(5) large => Role::File;
            File_iread_shared(5) large => Role::File;
            File_read_ordered(5) large => Role::File;
            File_read_all_begin(4) large => Role::File;
            File_read_all_end(3) => Role::File;
            File_read_at_all_begin(5) large => Role::File;
            File_read_at_all_end(3) => Role::File;
            File_read_ordered_begin(4) large => Role::File;
            File_read_ordered_end(3) => Role::File;
            File_write(5) large => Role::File;
            File_iwrite(5) large => Role::File;
            File_write_all(5) large => Role::File;
            File_iwrite_all(5) large => Role::File;
            File_write_at(6) large => Role::File;
            File_iwrite_at(6) large => Role::File;
            File_write_at_all(6) large => Role::File;
            File_iwrite_at_all(6) large => Role::File;
            File_write_shared(5) large => Role::File;
            File_iwrite_shared(5) large => Role::File;
            File_write_ordered(5) large => Role::File;
            File_write_all_begin(4) large => Role::File;
            File_write_all_end(3) => Role::File;
            File_write_at_all_begin(5) large => Role::File;
            File_write_at_all_end(3) => Role::File;
            File_write_ordered_begin(4) large => Role::File;
            File_write_ordered_end(3) => Role::File;
        }
    };
}

macro_rules! declare {
    ($($name:ident($arity:tt) $($large:ident)? => $role:expr;)*) => {
        /// A traced function, spelt as in the standard.
        #[allow(non_camel_case_types)]
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Call {
            $($name,)*
        }

        impl Call {
            pub const ALL: &[Call] = &[$(Call::$name,)*];

            pub fn name(self) -> &'static str {
                [$(concat!("MPI_", stringify!($name)),)*][self as usize]
            }

            pub fn role(self) -> Role {
                const ROLES: &[Role] = &[$($role,)*];
                ROLES[self as usize]
            }

            pub fn arity(self) -> usize {
                [$($arity,)*][self as usize]
            }
        }
    };
}

with_calls!(declare);

impl Call {
    pub fn code(self) -> u64 {
        self as u64
    }

    pub fn from_code(code: u64) -> Option<Call> {
        Call::ALL.get(usize::try_from(code).ok()?).copied()
    }
}
