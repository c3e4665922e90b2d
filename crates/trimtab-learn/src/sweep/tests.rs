use std::fs;

use super::*;
use crate::table::Table;
use crate::{Algorithm, Model, envelope};

const CLEAN: &str = "workload,set.cores,set.turbo,time_s,energy_j,ipc\n\
                     a,1,0,4.5,90.25,1.5\na,2,1,2.5,120.5,1.25\nb,2,1,1.5,50.5,0.75\n";

fn parse(text: &str) -> Result<Sweep, String> {
    let table = Table::parse("s.csv", text.as_bytes()).map_err(|error| error.to_string())?;
    Sweep::from_tables(&[table], &[]).map_err(|error| error.to_string())
}

fn columns() -> Columns {
    Columns { knobs: vec!["freq_mhz".into(), "cores".into()], counters: vec!["ipc".into()] }
}

fn run(workload: &str, time_s: f64) -> Run {
    let counters = vec![("ipc".to_owned(), 1.5)];
    Run { workload: workload.into(), values: vec![800.0, 2.0], time_s, counters, ..Run::default() }
}

#[test]
fn a_spreadsheets_sweep_reads_as_a_clean_one() {
    let saved = "\u{feff}Node 7;;;;;\r\n\r\nSet.Turbo;WORKLOAD;set.Cores;Time_S;Energy_J;IPC\r\n\
                 on;a;2;2,5;120,5;1,25\r\n;;;;;\r\noff;A;1;4,5;90,25;1,5\r\n1;b;2;1,5;50,5;0,75";
    let sweep = parse(CLEAN).unwrap();
    assert_eq!(parse(saved).unwrap(), sweep);
    assert_eq!((sweep.race(), sweep.workloads[0].points[0].energy_j), (vec![2.0, 1.0], Some(90.25)));
}

#[test]
fn repeats_give_their_median() {
    let sweep = parse(&format!("{CLEAN}b,2,1,99,51.5,1\nb,2,1,1.75,52.5,1\n")).unwrap();
    let point = &sweep.workloads[1].points[0];
    assert_eq!((point.time_s, point.energy_j, point.repeats), (1.75, Some(51.5), 3));
    assert!(sweep.notes[0].starts_with("2 of 5 rows repeat"));
}

#[test]
fn bad_cells_are_named() {
    for (good, bad, message) in [
        ("2.5", "", "line 3, column \"time_s\": the cell is empty"),
        ("2.5", "NaN", "line 3, column \"time_s\": the value is missing"),
        ("120.5", "0", "line 3, column \"energy_j\": the value must be above zero"),
        ("120.5", "1e300", "line 3, column \"energy_j\": 1e300 is outside"),
        ("1.25", "high", "line 3, column \"ipc\": \"high\" is not"),
        ("a,2", "a,max", "line 3, column \"set.cores\""),
        ("time_s", "seconds", "no column \"time_s\""),
    ] {
        let error = parse(&CLEAN.replace(good, bad)).unwrap_err();
        assert!(error.contains(message), "{error}");
    }
    let regrouped = parse("workload,group,set.a,time_s\nx,p,1,2\nx,q,2,1\n").unwrap_err();
    assert!(regrouped.contains("line 3, column \"group\""), "{regrouped}");
}

#[test]
fn gaps_and_a_cut_off_row_are_noted_and_never_zero() {
    let sweep = parse(&format!("{}b,1,0,3.5,7", CLEAN.replace("120.5", "NaN"))).unwrap();
    assert_eq!((sweep.workloads[0].points[1].energy_j, sweep.workloads[1].points.len()), (None, 1));
    assert!(sweep.notes[0].contains("line 5, column \"ipc\": the last row is cut off"), "{:?}", sweep.notes);
    assert!(sweep.notes[1].contains("line 3, column \"energy_j\""), "{:?}", sweep.notes);
}

#[test]
fn writing_goes_on_after_any_cut() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("s.csv");
    let mut writer = SweepWriter::open(&path, &columns()).unwrap();
    writer.append(&run("=a,\"b\"", 1.25)).unwrap();
    let first = fs::read(&path).unwrap().len();
    writer.append(&run("=a,\"b\"", 1.25)).unwrap();
    assert!(SweepWriter::open(&path, &columns()).unwrap_err().to_string().contains("another process"));
    drop(writer);
    let whole = fs::read(&path).unwrap();
    for end in first - 1..=whole.len() {
        let path = folder.path().join(end.to_string());
        fs::write(&path, &whole[..end]).unwrap();
        let mut writer = SweepWriter::open(&path, &columns()).unwrap();
        let before = writer.repeats("=a,\"b\"", &[800.0, 2.0]);
        assert_eq!(before, if end > whole.len() - "1.5\n".len() { 2 } else { 1 }, "cut at {end}");
        writer.append(&run("=a,\"b\"", 1.25)).unwrap();
        let [workload] = &Sweep::read(&path).unwrap().workloads[..] else { panic!("cut at {end}") };
        let point = &workload.points[0];
        assert_eq!((workload.name.as_str(), point.repeats, point.time_s), ("=a,\"b\"", before + 1, 1.25));
    }
}

#[test]
fn another_file_is_left_as_it_is() {
    let folder = tempfile::tempdir().unwrap();
    for (at, text) in
        [CLEAN, "my notes", "workload,set.cores,set.freq_mhz,time_s\na,1,x,2\nb,1"].iter().enumerate()
    {
        let path = folder.path().join(at.to_string());
        fs::write(&path, text).unwrap();
        assert!(SweepWriter::open(&path, &columns()).is_err());
        assert_eq!(fs::read_to_string(&path).unwrap(), *text);
    }
}

#[test]
fn labels_follow_instructions_per_joule_and_survive_saving() {
    // At two cores, "spins" uses more energy but retires more instructions per joule.
    let sweep = parse(
        "workload,set.cores,time_s,energy_j,instructions,ipc\n\
         spins,1,2,10,100,1\nspins,2,1,12,200,1.1\nwaits,1,2,10,100,0.2\nwaits,2,1,12,100,0.1\n",
    )
    .unwrap();
    let labelled = Labelled::new(&sweep).unwrap();
    assert_eq!((&labelled.data.classes[0][..], &labelled.data.labels[..]), ("cores=1", &[1, 1, 0, 0][..]));
    let ranked = labelled.rank(&labelled.recipe(Algorithm::DecisionTree)).unwrap();
    assert_eq!(ranked.accuracy, 0.0, "each is predicted from the other alone");
    assert!((ranked.energy_ratio - (1.0 + 10.0 / 12.0) / 2.0).abs() < 1e-9, "{ranked:?}");

    let fitted = Model::fit(&labelled.data, &labelled.recipe(Algorithm::DecisionTree)).unwrap();
    let model = SweepModel::new(&sweep, Some(labelled.classifier(fitted)));
    assert_eq!(SweepModel::from_bytes(&model.to_bytes().unwrap()).unwrap(), model);
    for (part, bad) in
        [("/class_settings", "[]"), ("/profiles/0/costs/0/time_s", "0"), ("/knobs", "[\"a\",\"b\"]")]
    {
        let mut json = serde_json::to_value(&model).unwrap();
        *json.pointer_mut(part).unwrap() = serde_json::from_str(bad).unwrap();
        assert!(SweepModel::from_bytes(&envelope::seal(SweepModel::KIND, &json).unwrap()).is_err(), "{part}");
    }
}
