//! What the numbers of Akypuera's records mean.

/// The calls whose entries are 1, 3, 5 and so on. Each exit is the next number.
const CALLS: &str = "\
    Allgather Allgatherv Allreduce Alltoall Alltoallv Barrier Bcast Gather Gatherv Op_create Op_free \
    Reduce_scatter Reduce Scan Scatter Scatterv Attr_delete Attr_get Attr_put Comm_compare Comm_create \
    Comm_dup Comm_free Comm_group Comm_rank Comm_remote_group Comm_remote_size Comm_size Comm_split \
    Comm_test_inter Group_compare Group_difference Group_excl Group_free Group_incl Group_intersection \
    Group_rank Group_range_excl Group_range_incl Group_size Group_translate_ranks Group_union \
    Intercomm_create Intercomm_merge Keyval_create Keyval_free Abort Error_class Errhandler_create \
    Errhandler_free Errhandler_get Error_string Errhandler_set Get_processor_name Initialized Wtick \
    Wtime Address Bsend Bsend_init Buffer_attach Buffer_detach Cancel Request_free Recv_init Send_init \
    Get_elements Get_count Ibsend Iprobe Irecv Irsend Isend Issend Pack Pack_size Probe Recv Rsend \
    Rsend_init Send Sendrecv Sendrecv_replace Ssend Ssend_init Start Startall Test Testall Testany \
    Test_cancelled Testsome Type_commit Type_contiguous Type_extent Type_free Type_hindexed Type_hvector \
    Type_indexed Type_lb Type_size Type_struct Type_ub Type_vector Unpack Wait Waitall Waitany Waitsome \
    Cart_coords Cart_create Cart_get Cart_map Cart_shift Cartdim_get Dims_create Graph_create Graph_get \
    Graph_map Graph_neighbors Graph_neighbors_count Graphdims_get Topo_test Recv_idle Cart_rank Cart_sub";

/// The other calls, by the number of their entry.
const LATER_CALLS: [(u16, &str); 4] =
    [(1002, "Finalize"), (2000, "Comm_spawn"), (3000, "Comm_get_name"), (3002, "Comm_set_name")];

pub(super) const INIT: u16 = 1000;
pub(super) const FINALIZE_EXIT: u16 = 1003;

/// The number of each call's entry, and its name.
pub(super) fn calls() -> impl Iterator<Item = (u16, String)> {
    (1..)
        .step_by(2)
        .zip(CALLS.split(' '))
        .chain(LATER_CALLS)
        .map(|(code, name)| (code, format!("MPI_{name}")))
}

/// One end of a message or of a collective's many.
pub(super) struct Transfer {
    /// The value of its links.
    pub pattern: &'static str,
    pub sends: bool,
    /// Its first field is the number of ranks, all of which are its peers, and not one peer.
    pub with_all: bool,
}

pub(super) fn transfer(code: u16) -> Option<Transfer> {
    let offset = usize::from(code.checked_sub(5000)?);
    let pattern = *["PTP", "1TN", "NT1", "1TA", "AT1"].get(offset / 2)?;
    let sends = offset.is_multiple_of(2);
    Some(Transfer {
        pattern,
        sends,
        with_all: if sends { pattern.starts_with('1') } else { pattern.ends_with('1') },
    })
}
