use super::*;

fn load(bytes: impl AsRef<[u8]>) -> Result<Policy> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(file.path(), bytes).unwrap();
    Policy::load(file.path())
}

#[test]
fn every_mistake_names_its_line() {
    for (text, line, cause) in [
        ("enabled = true\nenbled = false", 2, "unknown field `enbled`"),
        ("\n\nenabled = maybe", 3, ""),
        ("goals = [\n\"time\",\n\"speed\"]", 3, "speed"),
        ("only = [\"scratch\"]", 1, "must start with /"),
        ("\n[readahead]\nmin_kib = 64\nmax_kib = 8", 2, "min_kib is above"),
        ("only = [\n\"/a\",\n\"b\"]", 3, "must start with /"),
        ("models = [\n\"a\"]", 2, "must start with /"),
        ("[readahead]\nmax_kib = -1", 2, "-1"),
        ("[cpu]\nknobs = []\nmax_slowdown = 5", 3, "percentage"),
        ("[cpu]\npower_model = \"60\"", 2, "idle watts"),
        ("[[service]]\nunit = \"a\"\n[[service]]\ngoal = \"time\"", 3, "either a unit or a cgroup"),
        ("[metrics]\nlisten = \"localhost:80\"", 2, "an IP address and a port"),
        ("[metrics]\n\nlisten = 9100", 3, "an IP address and a port"),
        ("goals = [\"time\"]\n[[service]]\nunit = \"a\"\ngoal = \"edp\"", 2, "not among `goals`"),
        ("\n[[service]]\nunit = \"a\"\nmax_slowdown = 0.5", 2, "above that of [cpu]"),
        ("goals = [\"energy\"]\nslurm.partitions = [\"*\"]", 2, "not among `goals`"),
        ("\n[slurm]\npartitions = [\"a,b\"]", 2, "a string of its own"),
        ("[slurm]\nrace_share = \"150%\"", 1, "above 100%"),
        ("# later\nversion = 2", 2, "version 1, not 2"),
        ("\nmodels = [\"/no/such.model\"]", 2, "/no/such.model"),
        ("max_jobs = 1\nmax_jobs = 2", 2, "duplicate"),
    ] {
        let error = load(text).unwrap_err().to_string();
        assert!(error.contains(&format!("line {line}: ")) && error.contains(cause), "{text}: {error}");
    }
}

#[test]
fn the_packaged_file_shows_the_defaults() {
    let packaged =
        std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../packaging/agent.toml")).unwrap();
    let uncommented =
        |line| str::strip_prefix(line, '#').filter(|rest| !rest.starts_with(' ')).unwrap_or(line);
    let lines: Vec<&str> = packaged.lines().map(uncommented).collect();
    assert_eq!(
        format!("{:?}", load(lines.join("\n")).unwrap()),
        format!("{:?}", Policy { is_from_file: true, ..Policy::default() })
    );
}

#[test]
fn a_file_from_any_editor_reads_the_same() {
    let text = "\u{feff}# größer\r\n[cpu]\r\nmax_slowdown = \"5 %\"\r\n";
    let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.as_bytes(), &utf16, b"# gr\xf6\xdfer\n[cpu]\nmax_slowdown = 0.05"] {
        assert_eq!(load(bytes).unwrap().cpu.max_slowdown, Share(0.05));
    }
}
