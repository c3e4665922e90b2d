use super::*;

struct Node {
    folder: tempfile::TempDir,
    knob: PathBuf,
}

impl Node {
    fn new() -> Node {
        let folder = tempfile::tempdir().unwrap();
        let knob = folder.path().join("knob");
        fs::write(&knob, "128\n").unwrap();
        Node { folder, knob }
    }

    fn store(&self) -> Store {
        Store::at(self.folder.path().join("run"))
    }

    fn run_holding(&self, name: &str, value: &str) -> Journal {
        let journal = Journal::named(self.store(), name.to_owned());
        assert_eq!(journal.claim(&self.knob, value).unwrap(), Claim::Held(value.to_owned()));
        journal
    }

    fn value(&self) -> String {
        fs::read_to_string(&self.knob).unwrap().trim().to_owned()
    }

    /// A test beside this one may hold a copy of a dead run's lock between its fork and its exec.
    fn recover_when_dead(&self, name: &str) -> Recovery {
        while self.store().is_live(name) {
            std::thread::yield_now();
        }
        recover(&self.store()).unwrap()
    }
}

#[test]
fn two_runs_end_with_the_original_in_either_order() {
    for (first_to_end, between) in [(0, "512"), (1, "16")] {
        let node = Node::new();
        let runs = [node.run_holding("a", "16"), node.run_holding("b", "512")];
        runs[first_to_end].close();
        assert_eq!(node.value(), between);
        runs[1 - first_to_end].close();
        assert_eq!(node.value(), "128");
    }
}

#[test]
fn an_administrators_value_stays() {
    let node = Node::new();
    let run = node.run_holding("a", "16");
    fs::write(&node.knob, "4096\n").unwrap();
    assert_eq!(run.claim(&node.knob, "32").unwrap(), Claim::Yielded);
    assert!(run.close().problems.is_empty());
    assert_eq!(node.value(), "4096");
}

#[test]
fn a_dead_run_is_restored_and_a_live_one_left() {
    let node = Node::new();
    let run = node.run_holding("a", "16");
    assert_eq!((recover(&node.store()).unwrap().live_runs, node.value().as_str()), (1, "16"));
    drop(run);
    assert_eq!((node.recover_when_dead("a").restored_runs, node.value().as_str()), (1, "128"));
    assert_eq!(recover(&node.store()).unwrap().restored_runs, 0);
}

#[test]
fn a_window_whose_owner_died_is_not_taken_for_the_original() {
    let node = Node::new();
    let dead = Journal::named(node.store(), "a".into());
    dead.exclusively(&node.knob).unwrap().shared.push("a", Kind::Window, "4").unwrap();
    drop(dead);
    let next = node.run_holding("b", "16");
    next.close();
    node.recover_when_dead("a");
    assert_eq!(node.value(), "128");
}

#[test]
fn a_window_returns_to_the_held_value() {
    let node = Node::new();
    let run = node.run_holding("a", "16");
    assert_eq!(run.exclusively(&node.knob).unwrap().briefly("4", || node.value()).unwrap(), "4");
    assert_eq!(node.value(), "16");
}

#[test]
fn a_damaged_entry_is_reported_and_kept_and_the_rest_undone() {
    let node = Node::new();
    let run = node.run_holding("a", "16");
    let damaged = run.entry_path(Entry(7));
    fs::write(&damaged, "{\"version\":1,\"bo").unwrap();
    drop(run);
    let recovery = node.recover_when_dead("a");
    assert!(recovery.problems[0].contains("damaged") && damaged.exists(), "{recovery}");
    assert_eq!(node.value(), "128");
}

#[test]
fn a_folder_that_others_can_write_to_is_refused() {
    let node = Node::new();
    node.store().prepare().unwrap();
    fs::set_permissions(node.store().path(), std::os::unix::fs::PermissionsExt::from_mode(0o777)).unwrap();
    assert!(recover(&node.store()).unwrap_err().to_string().contains("only this user"));
}
