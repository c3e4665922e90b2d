//! `train` and `model`.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;
use testkit::{Need, Ran, Trial, repository, run, shared_data, trial};
use trimtab_learn::table::Table;
use trimtab_learn::{Algorithm, Dataset, Model, Recipe, Roles, cross_validate, fixed};

use crate::trimtab;

pub fn trials() -> Vec<Trial> {
    vec![
        trial("train_ranks_all_classifiers_and_saves_the_best", &[], ranks_and_saves),
        trial("train_reads_a_spreadsheets_file_like_a_clean_one", &[], reads_spreadsheets),
        trial("train_names_what_is_wrong_and_loses_nothing", &[], refuses_bad_tables),
        trial("train_keeps_users_text_as_text", &[], escapes_text),
        trial("train_is_within_3_points_of_scikit_learn", &[Need::SharedData], matches_scikit_learn),
        trial("fixed_point_keeps_up_on_kml_rows", &[Need::SharedData], fixed_point_on_kml),
        trial("model_inspect_prints_rules_and_refuses_damage", &[], inspects),
        trial("model_verify_refuses_unsigned_altered_and_foreign_models", &[], verifies),
        trial("run_refuses_unsigned_and_altered_models_once_there_are_keys", &[], run_needs_a_signature),
        trial("train_makes_networks_of_each_activation", &[], activations),
        trial(
            "model_signatures_work_both_ways_with_minisign",
            &[Need::Program("minisign")],
            works_with_minisign,
        ),
    ]
}

/// A folder that holds t.csv, in which `jump` alone tells the patterns apart.
struct Folder(tempfile::TempDir);

impl Folder {
    fn new() -> Self {
        let folder = Folder(tempfile::tempdir().unwrap());
        let row = |row: usize| {
            let (jump, pattern) = if row.is_multiple_of(2) { (1, "scan") } else { (99, "random") };
            format!("{},{jump}.5,{}.25,{pattern}\n", row / 10, row * 7 % 11)
        };
        folder.write("t.csv", format!("run,jump,noise,pattern\n{}", (0..40).map(row).collect::<String>()));
        folder
    }

    fn with_model() -> Self {
        let folder = Folder::new();
        folder.trimtab("train t.csv --label pattern --classifier decision-tree --out m").succeeded();
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn write(&self, name: &str, text: impl AsRef<[u8]>) {
        fs::write(self.path(name), text).unwrap();
    }

    fn run(&self, command: &mut Command, args: &str) -> Ran {
        run(command.args(args.split(' ')).current_dir(self.0.path()))
    }

    #[track_caller]
    fn trimtab(&self, args: &str) -> Ran {
        self.run(&mut trimtab(), args)
    }

    fn json(&self, args: &str) -> Value {
        serde_json::from_str(&self.trimtab(&format!("{args} --json")).succeeded().stdout).unwrap()
    }

    fn with_password(&self, mut command: Command, password: &str, args: &str) -> Ran {
        self.write("password", format!("{password}\n"));
        self.run(command.stdin(fs::File::open(self.path("password")).unwrap()), args)
    }
}

fn ranks_and_saves() {
    let folder = Folder::new();
    let result = folder.json("train t.csv --label pattern --group run --out m");
    assert_eq!(result["classifiers"].as_array().unwrap().len(), 15);
    assert_eq!(result["classifiers"][0], serde_json::json!({ "name": "decision-tree", "accuracy": 1.0 }));
    assert_eq!((&result["split"], &result["folds"]), (&"by-group".into(), &4.into()));
    assert_eq!(result["confusion"], serde_json::json!([[20, 0], [0, 20]]));
    assert_eq!(result["importance"][0]["feature"], "jump");
    let model = Model::load(folder.path("m")).unwrap();
    assert_eq!(model.features(), ["jump", "noise"]);
    assert_eq!(model.classes()[model.predict(&[90.0, 0.0])], "random");
}

fn reads_spreadsheets() {
    let folder = Folder::new();
    let body = folder.read("t.csv").replace(',', ";").replace('.', ",").replace('\n', "\r\n\r\n");
    folder.write("saved.csv", format!("\u{feff}Node 3, May;;;\r\n{body}"));
    let train = |file: &str| {
        folder.json(&format!("train {file} --label PATTERN --pca 2 --classifier lda --out {file}.m"))
    };
    assert_eq!(train("saved.csv"), train("t.csv"));
    assert_eq!(folder.read("saved.csv.m"), folder.read("t.csv.m"));
    folder.write("noted.csv", folder.read("t.csv").replace('\n', ",fine\n").replacen("fine", "Remarks", 1));
    assert_eq!(train("noted.csv"), train("t.csv"));
    let ran = folder.trimtab("train noted.csv --label pattern --classifier lda").succeeded();
    assert!(ran.stderr.contains("\"Remarks\" holds no numbers"));
}

fn refuses_bad_tables() {
    let folder = Folder::with_model();
    let (table, model) = (folder.read("t.csv"), folder.read("m"));
    folder.write("gap.csv", format!("{table}4,,1,scan\n"));
    folder.write("total.csv", format!("{table}Total,2020,200,\n"));
    folder.write("same.csv", table.replace("random", "scan"));
    folder.write("empty.csv", "");
    for (args, cause) in [
        ("gap.csv --out m", "gap.csv, line 42, column \"jump\""),
        ("total.csv --out m", "line 42, column \"run\": \"Total\""),
        ("same.csv --out m", "every row has the label \"scan\""),
        ("empty.csv --out m", "no header"),
        ("t.csv --out m --group day", "no column \"day\""),
        ("t.csv --out m --ignore nose", "no column \"nose\""),
        ("t.csv --out m --pca 4", "from 1 to 3"),
        ("t.csv --out m --classifier magic", "choose from decision-tree"),
        ("t.csv ./t.csv --out m", "given twice"),
        ("t.csv --out ./t.csv", "is an input"),
        ("t.csv --out m --report nowhere/r.html", "cannot write nowhere/r.html"),
    ] {
        folder.trimtab(&format!("train --label pattern {args}")).refused(cause);
    }
    assert_eq!((folder.read("t.csv"), folder.read("m")), (table, model));
}

fn escapes_text() {
    let folder = Folder::new();
    folder.write("t.csv", folder.read("t.csv").replace("scan", "<b>&\x1b[1m").replace("jump", "<u>"));
    let ran = folder.trimtab("train t.csv --label pattern --classifier knn --report r.html").succeeded();
    let page = folder.read("r.html");
    assert!(page.contains("&lt;b&gt;&amp;") && page.contains("<rect") && page.contains("<circle"));
    assert!(!page.contains("<u>") && !page.contains("<b>&") && !ran.stdout.contains('\x1b'));
}

fn matches_scikit_learn() {
    let data = shared_data().join("readahead");
    let ran =
        run(trimtab().arg("train").arg(data.join("kml-rocksdb.csv")).args(["--label", "label", "--json"]));
    let result: Value = serde_json::from_str(&ran.succeeded().stdout).unwrap();
    let reference = Table::read(data.join("scikit-learn-accuracy.csv")).unwrap();
    assert_eq!(reference.len(), 15);
    for row in reference.rows() {
        let name = row.raw(reference.require("classifier").unwrap());
        let ours =
            result["classifiers"].as_array().unwrap().iter().find(|ranked| ranked["name"] == name).unwrap();
        let theirs = row.number(reference.require("accuracy").unwrap()).unwrap();
        assert!(ours["accuracy"].as_f64().unwrap() >= theirs - 0.03, "{ours} against {theirs}");
    }
}

fn fixed_point_on_kml() {
    let table = Table::read(shared_data().join("readahead/kml-rocksdb.csv")).unwrap();
    let data =
        Dataset::from_tables(&[table], &Roles { label: "label".to_owned(), ..Roles::default() }).unwrap();
    for algorithm in [Algorithm::DecisionTree, Algorithm::Mlp] {
        let model = Model::fit(&data, &Recipe::new(algorithm)).unwrap();
        assert!(fixed::agreement(&model, &data.rows).unwrap() >= 0.995, "{algorithm}");
    }
    let float = cross_validate(&data, &Recipe::new(Algorithm::Mlp), 3).unwrap().accuracy;
    let integer = fixed::cross_validate_in_integers(&data, 3).unwrap();
    assert!(integer >= float - 0.03, "{integer} against {float}");
}

fn inspects() {
    let folder = Folder::with_model();
    let shown = folder.trimtab("model inspect m").succeeded().stdout;
    for part in ["if jump <= 50.5 then scan", "if jump > 50.5 then random", "100.0%", "+1.00 with random"] {
        assert!(shown.contains(part), "{shown}");
    }
    let model = folder.read("m");
    assert_eq!(folder.json("model inspect m")["bytes"], model.len());
    folder.write("cut", &model[..model.len() / 2]);
    folder.write("edited", model.replace("scan", "scam"));
    folder.write("newer", model.replace("trimtab-model 1", "trimtab-model 2"));
    fs::File::create(folder.path("huge")).unwrap().set_len(1 << 32).unwrap();
    for (file, cause) in [
        ("cut", "truncated"),
        ("edited", "checksum"),
        ("newer", "version 2"),
        ("huge", "32 MiB"),
        ("t.csv", "not a trimtab model"),
    ] {
        folder.trimtab(&format!("model inspect {file}")).refused(cause);
    }
}

fn verifies() {
    let folder = Folder::with_model();
    fs::create_dir(folder.path("keys")).unwrap();
    let ours = folder.json("model keygen keys/ours --no-password");
    folder.trimtab("model keygen keys/ours --no-password").refused("never replaced");
    folder.trimtab("model keygen other").refused("--no-password");
    folder.trimtab("model keygen other --no-password").succeeded();
    let trusted = || folder.run(trimtab().env("TRIMTAB_TRUSTED_KEYS", "keys"), "model verify m");
    trusted().refused("not signed");
    folder.trimtab("model sign t.csv --key other.key").refused("not a trimtab model");
    folder.trimtab("model sign m --key other.pub").refused("not a minisign secret key");
    folder.trimtab("model sign m --key other.key").succeeded();
    trusted().refused("which is not in");
    folder.trimtab("model sign m --key keys/ours.key").succeeded();
    trusted().succeeded();
    assert_eq!(folder.json("model verify m --key keys/ours.pub")["key_id"], ours["key_id"]);
    folder.trimtab("train t.csv --label pattern --classifier lda --out m").succeeded();
    trusted().refused("altered");
}

fn run_needs_a_signature() {
    let folder = Folder::new();
    let model = fs::read(repository().join("crates/trimtab-runtime/models/readahead.model")).unwrap();
    folder.write("m", &model);
    fs::create_dir(folder.path("keys")).unwrap();
    let key = folder.json("model keygen keys/site --no-password")["key_id"].as_str().unwrap().to_owned();
    let with_keys = |words: &str| {
        let mut command = trimtab();
        command.env("TRIMTAB_TRUSTED_KEYS", "keys").env("TRIMTAB_AGENT", "off").env_remove("SUDO_UID");
        folder.run(command.env("TRIMTAB_RUN_DIR", folder.path("run")), words)
    };
    let job = |command: &str| with_keys(&format!("{command} --only . --out out --model m -- touch ran"));
    let refused = |cause: &str| {
        job("run").refused(cause);
        job("compare").refused(cause);
        assert!(!folder.path("ran").exists());
    };
    refused("not signed");
    folder.trimtab("model sign m --key keys/site.key").succeeded();
    folder.trimtab("train t.csv --label pattern --classifier lda --out m").succeeded();
    refused("altered");
    folder.write("m", &model);
    fs::rename(folder.path("keys/site.pub"), folder.path("keys/site")).unwrap();
    refused("rename it");
    assert!(with_keys("doctor").succeeded().stdout.contains("Model files: all are refused"));
    fs::rename(folder.path("keys/site"), folder.path("keys/site.pub")).unwrap();
    assert!(with_keys("doctor").succeeded().stdout.contains(&format!("only those signed by {key}")));
    assert!(job("run").succeeded().stderr.contains(&format!("m is signed by the trusted key {key}")));
    assert!(folder.path("ran").exists());
}

fn activations() {
    let folder = Folder::new();
    for name in ["relu", "sigmoid", "tanh"] {
        let trained =
            folder.json(&format!("train t.csv --label pattern --classifier mlp --activation {name} --out m"));
        assert_eq!(trained["classifiers"][0]["accuracy"], 1.0, "{name}");
        assert_eq!(folder.read("m").matches(&format!("\"{name}\"")).count(), 2);
        let model = Model::load(folder.path("m")).unwrap();
        assert_eq!(fixed::FixedModel::quantise(&model).is_ok(), name == "relu");
    }
    folder.trimtab("train t.csv --label pattern --activation step").refused("relu, sigmoid, tanh");
}

fn works_with_minisign() {
    let folder = Folder::with_model();
    let minisign = |args: &str| folder.run(&mut Command::new("minisign"), args).succeeded();
    minisign("-G -W -p theirs.pub -s theirs.key");
    folder.trimtab("model keygen ours --no-password").succeeded();
    for name in ["theirs", "ours"] {
        for format in ["-S", "-Sl"] {
            minisign(&format!("{format} -s {name}.key -t approved -m m"));
            assert_eq!(
                folder.json(&format!("model verify m --key {name}.pub"))["trusted_comment"],
                "approved"
            );
        }
        folder.trimtab(&format!("model sign m --key {name}.key")).succeeded();
        minisign(&format!("-V -H -p {name}.pub -m m"));
    }
    folder.with_password(trimtab(), "a b", "model keygen locked").succeeded();
    folder.with_password(trimtab(), "a", "model sign m --key locked.key").refused("Wrong password");
    folder.with_password(Command::new("minisign"), "a b", "-S -s locked.key -m m").succeeded();
    folder.trimtab("model verify m --key locked.pub").succeeded();
    folder.with_password(trimtab(), "a b", "model sign m --key locked.key").succeeded();
    minisign("-V -p locked.pub -m m");
}
