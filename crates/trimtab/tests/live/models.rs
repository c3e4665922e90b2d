//! How far a model file can steer a job.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use testkit::{Trial, run, until};
use trimtab_learn::{Algorithm, Dataset, Model, Recipe};

use crate::bed::*;

/// It gives the first size for scans, and the second for random reads.
pub fn save_network(bed: &Bed, name: &str, sizes: [&str; 2]) {
    let data = Dataset {
        features: vec!["jump_share".into()],
        classes: sizes.map(String::from).to_vec(),
        rows: vec![vec![0.0], vec![0.05], vec![0.25], vec![0.3]],
        labels: vec![0, 0, 1, 1],
        groups: None,
    };
    Model::fit(&data, &Recipe::new(Algorithm::Mlp)).unwrap().save(bed.home.path().join(name)).unwrap();
}

fn a_guess_is_bounded_and_remembered_only_while_its_model_is_trusted() {
    let bed = Bed::new();
    let trimtab = |words: &str| run(bed.command([TRIMTAB]).args(words.split(' '))).succeeded().stdout;
    save_network(&bed, "wild", ["3999999999", "4000000000"]);
    for owner in ["site", "other"] {
        fs::create_dir(bed.home.path().join(owner)).unwrap();
        trimtab(&format!("model keygen {owner}/k --no-password"));
    }
    let job = bed.reader("close=1 random:900");
    let start = |flags: &str, keys: &str| {
        let mut command = bed.trimtab("run", flags);
        command.env("TRIMTAB_TRUSTED_KEYS", keys);
        Started::run(command, &job)
    };
    let guess = |keys: &str| {
        trimtab("memory clear");
        until("a run has seen the mapping", || {
            let mut started = start("--model wild", keys);
            started.let_tuner_look();
            let ended = started.stop();
            assert!(!ended.stderr.contains("000000"), "{}", ended.stderr);
            trimtab("memory").contains("4096 KiB at launch (the model's guess)")
        });
    };
    let launched_with = |keys: &str| {
        let mut started = start("--readahead remembered", keys);
        started.process("reader");
        let value = bed.disk_value();
        // Killed, or the built-in model's guess might replace the one under test.
        let tuner = started.process("trimtab-tuner");
        trimtab_host::job::signals::send(tuner.pid, trimtab_host::job::signals::SIGKILL);
        until("the disk is restored", || bed.disk_value() == DEFAULT);
        value
    };
    guess("");
    assert_eq!(["", "site"].map(launched_with), [4096, DEFAULT]);
    trimtab("model sign wild --key site/k.key");
    guess("site");
    assert_eq!(["site", "other"].map(launched_with), [4096, DEFAULT]);
}

fn under_sudo_a_model_is_read_with_the_users_rights() {
    let bed = Bed::empty(24);
    save_network(&bed, "network", ["1024", "16"]);
    let as_if_by_nobody = |mode| {
        fs::set_permissions(bed.home.path().join("network"), fs::Permissions::from_mode(mode)).unwrap();
        let mut command = bed.trimtab("run", "--model network --out out -- true");
        run(command.env("SUDO_UID", "65534").env("SUDO_GID", "65534"))
    };
    as_if_by_nobody(0o600).refused("Permission denied");
    as_if_by_nobody(0o644).succeeded();
}

pub fn trials() -> Vec<Trial> {
    vec![
        disk_trial(
            "models::a_guess_is_bounded_and_remembered_only_while_its_model_is_trusted",
            &[],
            a_guess_is_bounded_and_remembered_only_while_its_model_is_trusted,
        ),
        disk_trial(
            "models::under_sudo_a_model_is_read_with_the_users_rights",
            &[],
            under_sudo_a_model_is_read_with_the_users_rights,
        ),
    ]
}
