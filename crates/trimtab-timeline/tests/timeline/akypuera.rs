use std::fs;

use trimtab_timeline::{Error, Options, Trace, load_all};

use super::{assert_warns, lines, load_as};

const EPOCH_SECONDS: u64 = 1_700_000_000;

/// A rank's file from records of a type, nanoseconds and integer fields.
pub fn rank_file(rank: u64, host: &[u8; 3], records: &[(u32, u64, &[u32])]) -> Vec<u8> {
    let mut bytes = 0xffff_4410_u32.to_le_bytes().to_vec();
    bytes.extend([EPOCH_SECONDS, 1_000_000_000, 0, rank, 0].into_iter().flat_map(u64::to_le_bytes));
    bytes.extend(host.iter().chain(&[0]));
    for &(code, nanos, ints) in records.iter().chain(&[(0x3ffe, 0, &[][..])]) {
        let fields: u32 = (0..ints.len()).map(|at| 0x7000 >> (4 * at)).sum();
        bytes.extend((code << 18 | 0x20000 | fields).to_le_bytes());
        bytes.extend(nanos.to_le_bytes());
        bytes.extend(ints.iter().flat_map(|int| int.to_le_bytes()));
    }
    bytes
}

pub fn sender() -> Vec<u8> {
    rank_file(0, b"ref", &[(1000, 0, &[]), (161, 1000, &[]), (5000, 1001, &[1, 400_000]), (162, 2000, &[])])
}

/// The receiver's clock is 0.4 s ahead and runs 1000 ppm fast.
fn load_pair(sync: &str) -> Result<Trace, Error> {
    let folder = tempfile::tempdir().unwrap();
    let receiver = rank_file(1, b"far", &[(1000, 400_000_000, &[]), (5001, 400_005_005, &[0])]);
    fs::write(folder.path().join("rastro-0-0.rst"), sender()).unwrap();
    fs::write(folder.path().join("rastro-1-0.rst"), receiver).unwrap();
    fs::write(folder.path().join("sync"), sync).unwrap();
    let options = Options { sync: Some(folder.path().join("sync")), ..Options::default() };
    Ok(load_all(&[folder.path().into()], &options)?.remove(0).1)
}

#[test]
fn a_sync_file_corrects_offset_and_drift_to_the_nanosecond() {
    let sync = "\u{feff}ref 1700000000000000000 far 1700000000400000000\r\n\r\n\
        ref\t1700000001000000000\tfar\t1700000001401000000";
    let trace = load_pair(sync).unwrap();
    let link = "Link, root, LINK, 0.000001001, 0.000005000, 0.000003999, PTP, rank0, rank1, 0_1_0, 400000";
    assert_eq!(lines(&trace, "Link", 9), [link]);
    assert_eq!(
        lines(&trace, "State", 6),
        ["State, rank0, STATE, 0.000001, 0.000002, 0.000001, 0.000000, MPI_Send"]
    );
    assert_warns(&trace, &[]);
}

#[test]
fn a_wrong_sync_file_is_pointed_out() {
    assert!(load_pair("ref 1 far 2\nref 1 far\n").unwrap_err().to_string().contains("sync:2: expected"));
    assert!(load_pair("").unwrap_err().to_string().contains("no clock readings"));
    assert_warns(&load_pair("ref 1 other 2\n").unwrap(), &["does not name its host, \"far\""]);
}

#[test]
fn a_killed_rank_keeps_its_whole_records() {
    let whole = sender();
    let trace = load_as("rastro-0-0.rst", &whole[..whole.len() - 15]).unwrap();
    assert_eq!(lines(&trace, "State", 6).len(), 1);
    assert_warns(&trace, &["cut off at byte 92", "from rank 0 to rank 1 was never received"]);
    assert!(load_as("README.rst", "Title\n=====\n").unwrap_err().to_string().contains("INIT record"));
}

#[test]
fn an_empty_file_costs_only_its_rank() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("rastro-1-0.rst"), "").unwrap();
    assert!(trimtab_timeline::load(folder.path()).unwrap_err().to_string().contains("the file is empty"));
    fs::write(folder.path().join("rastro-0-0.rst"), sender()).unwrap();
    let trace = trimtab_timeline::load(folder.path()).unwrap();
    assert_warns(&trace, &["rastro-1-0.rst: the file is empty", "never received"]);
}
