use trimtab_timeline::paje::{MAX_CONTAINER_DEPTH, MAX_LINE_BYTES, MAX_STATE_DEPTH};
use trimtab_timeline::stats::Messages;
use trimtab_timeline::{Color, Error, Trace, export};

use super::{assert_warns, lines, load_as, states};

/// Every kind of event, some with old field names, and two containers. The next line is line `FIRST`.
pub fn header() -> String {
    let definitions = [
        "DefineContainerType Alias ContainerType Name",
        "DefineStateType Alias Type Name",
        "DefineEventType Type Name",
        "DefineVariableType Type Name Color",
        "DefineLinkType Type SourceContainerType DestContainerType Name",
        "DefineEntityValue Alias EntityType Name Color",
        "CreateContainer Time Alias Type Container Name",
        "DestroyContainer Time Type Name",
        "SetState Time Container Type Value",
        "PushState Time Container Type Value",
        "PopState Time Container Type",
        "ResetState Time Container Type",
        "SetVariable Time Container Type Value",
        "AddVariable Time Container Type Value",
        "SubVariable Time Container Type Value",
        "NewEvent Time Container Type Value",
        "StartLink Time Container Type SourceContainer Value Key Size",
        "EndLink Time Container Type DestContainer Value Key Tag",
    ];
    let mut text = String::new();
    for (number, definition) in definitions.iter().enumerate() {
        let (event, fields) = definition.split_once(' ').unwrap();
        text += &format!("%EventDef Paje{event} {number}\n");
        text.extend(fields.split(' ').map(|field| format!("% {field} string\n")));
        text += "%EndEventDef\n";
    }
    text +=
        "0 P 0 Process\n1 S P State\n2 P E\n3 P V \"1 0 0\"\n4 0 P P L\n5 w S \"hard work\" \"0 0.2 1\"\n";
    text += "6 0 a P 0 \"the first\"\n6 0 b P 0 second\n";
    let padding = FIRST - 1 - text.lines().count();
    text + &"# padding\n".repeat(padding)
}

const FIRST: usize = 201;

pub const BODY: &str = "8 1 a S w # a comment\n9 2 a S \"in # side\"\n10 3 a S\n9 3 a S x\n11 4 a S\n\
    12 1 b V 10\n13 2 b V 5\n14 2 b V 1\n15 2.5 b E \"\"\n17 4 0 L b m k 007\n16 3 0 L a m k 64\n7 5 P second\n15 6 a E z\n";

fn read(body: &str) -> Result<Trace, Error> {
    load_as("t.paje", header() + body)
}

#[test]
fn every_kind_of_event_is_read() {
    let trace = read(BODY).unwrap();
    let expected = [
        "Container, 0, 0, 0, 6, 6, 0",
        "Container, 0, Process, 0, 5, 5, second",
        "Container, 0, Process, 0, 6, 6, the first",
        "Event, second, E, 2.5, ",
        "Event, the first, E, 6.0, z",
        "Link, 0, L, 3.0, 4.0, 1.0, m, the first, second, k, 007, 64",
        "State, the first, State, 1.0, 4.0, 3.0, 0.0, hard work",
        "State, the first, State, 2.0, 3.0, 1.0, 1.0, in # side",
        "State, the first, State, 3.0, 4.0, 1.0, 1.0, x",
        "Variable, second, V, 1.0, 2.0, 1.0, 10.0",
        "Variable, second, V, 2.0, 5.0, 3.0, 14.0",
    ];
    assert_eq!(lines(&trace, "", 1), expected);
    let track = &trace.states()[0];
    assert_eq!(trace.color(track.type_id, track.items[0].value), Some(Color(0, 51, 255)));
    assert_warns(&trace, &[]);
}

fn gzipped(text: &str) -> Vec<u8> {
    let mut bytes = Vec::new();
    export::gzip(&mut bytes, |out| out.write_all(text.as_bytes())).unwrap();
    bytes
}

#[test]
fn the_way_a_file_was_saved_changes_nothing() {
    let clean = header() + BODY;
    let variants = [
        clean.replace('\n', "\r\n").into_bytes(),
        format!("\u{feff}{clean}").into_bytes(),
        clean.replace(" a ", "\ta\t\t").replace("% ", "%\t").into_bytes(),
        clean.replace('\n', " \n\n  ").into_bytes(),
        clean.trim_end().into(),
        gzipped(&clean),
        [gzipped(&header()), gzipped(BODY)].concat(),
    ];
    for variant in variants {
        assert_eq!(lines(&load_as("t", variant).unwrap(), "", 6), lines(&read(BODY).unwrap(), "", 6));
    }
}

#[test]
fn a_file_cut_at_any_byte_of_its_events_loads() {
    for cut in 0..BODY.len() {
        read(&BODY[..cut]).unwrap();
    }
    assert_warns(&read("8 1 a S w\n8 2 a").unwrap(), &["t.paje:202: the last line is cut off"]);
    let body: String = (0..5000).map(|time| format!("15 {time} a E e{time}\n")).collect();
    let whole = gzipped(&(header() + &body));
    let trace = load_as("t.gz", &whole[..whole.len() / 2]).unwrap();
    assert!(
        trace.item_count() > 1000 && trace.warnings().last().unwrap().contains("compressed file is cut off")
    );
}

#[test]
fn lines_that_were_moved_are_put_back_by_their_times() {
    let trace = read("9 1 a S x\n9 3 a S y\n10 2 a S\n10 4 a S\n").unwrap();
    assert_eq!(states(&trace), "x 1-2/0, y 3-4/0");
    assert_warns(&trace, &["t.paje:203: out of time order: 2 follows 3"]);
    assert_eq!(states(&read("10 2 a S\n9 1 a S x\n").unwrap()), "x 1-2/0");
    assert_eq!(
        states(&read("8 1 a S x\n8 3 a S z\n8 2 a S y\n11 4 a S\n").unwrap()),
        "x 1-2/0, y 2-3/0, z 3-4/0"
    );

    let trace = read("12 1 a V 10\n13 3 a V 1\n12 2 a V 20\n").unwrap();
    assert_eq!(trace.variables()[0].items.iter().map(|it| it.value).collect::<Vec<_>>(), [10.0, 20.0, 21.0]);
}

#[test]
fn a_clock_that_steps_back_keeps_pushes_with_their_pops() {
    assert_eq!(states(&read("9 2 a S x\n10 1.9 a S\n9 3 a S y\n10 4 a S\n").unwrap()), "x 2-2/0, y 3-4/0");
}

#[test]
fn unmatched_links_are_named_and_a_reused_key_pairs_in_order() {
    let trace = read("16 1 0 L a m k 1\n16 2 0 L a m k 2\n17 3 0 L b m k 0\n17 4 0 L b m lost 0\n").unwrap();
    assert_eq!(lines(&trace, "Link", 0), ["Link, 0, L, 1, 3, 2, m, the first, second, k, 1, 0"]);
    assert_warns(
        &trace,
        &[":202: unmatched link: \"k\" has no end", ":204: unmatched link: \"lost\" has no start"],
    );

    let many: String = (0..50).map(|key| format!("16 1 0 L a m {key} 0\n")).collect();
    assert_warns(&read(&many).unwrap(), &[":201:", ":202:", ":203:", "50 unmatched links in all"]);
}

#[test]
fn a_sloppy_line_costs_a_warning_and_no_more_than_itself() {
    for (body, warnings) in [
        ("9 1 a S \"x y\r\n10 2 a S\n", &[":201: a quote is not closed"][..]),
        ("9 1 a S \"x y\" z 7\n10 2 a S\n", &[":201: there are more words than fields; those from \"z\""]),
        ("10 0 a S\n9 1 a S \"x y\"\n10 2 a S\n10 3 a S\n", &[":201: this pops a state", ":204: this pops"]),
        ("9 1 c S \"x y\"\n6 0 c P 0 third\n10 2 c S\n", &[":201: this comes before its container"]),
        ("9 1 a S \"x y\"\n8 1 nobody S x\n10 2 a S\n", &[":202: there is no container \"nobody\""]),
    ] {
        let trace = read(body).unwrap();
        assert_eq!(states(&trace), "x y 1-2/0", "{body}");
        assert_warns(&trace, warnings);
    }
    let trace = read("16 1 0 L c m k 1\n17 2 0 L d m k 0\n6 0 d P 0 D\n6 0 c P 0 C\n").unwrap();
    assert_eq!(lines(&trace, "Link", 0), ["Link, 0, L, 1, 2, 1, m, C, D, k, 0, 1"]);
}

#[test]
fn a_size_is_a_whole_number_however_it_is_spelt() {
    for (size, bytes) in
        [("1024.000000", Some(1024)), ("1.024e+03", Some(1024)), ("0.5", None), ("inf", None)]
    {
        let trace = read(&format!("16 1 0 L a m k {size}\n17 2 0 L b m k 0\n")).unwrap();
        assert_eq!(Messages::of(&trace).in_order_sent()[0].bytes, bytes);
    }
}

#[test]
fn a_fault_names_its_file_and_line() {
    let deep_states = "9 1 a S x\n".repeat(MAX_STATE_DEPTH + 1);
    let nest = |level: usize| format!("0 T{} T{level} t\n6 0 c{0} T{0} c{level} c\n", level + 1);
    let deep_containers =
        "0 T0 0 t\n6 0 c0 T0 0 c\n".to_owned() + &(0..MAX_CONTAINER_DEPTH).map(nest).collect::<String>();
    let faults = [
        ("8 1 a S x\r8 2 a S y\r", 0, "bare CR"),
        ("99 1\n", 0, "event \"99\" is not defined"),
        ("8 1 a S\n", 0, "has 3 fields, but its definition has 4"),
        ("8 1,5 a S x\n", 0, "\"1,5\", is not a number"),
        ("8 nan a S x\n", 0, "out of range"),
        ("8 x c S x\n6 0 c P 0 c\n", 0, "is not a number"),
        ("8 1 a V x\n", 0, "is a type of Variable"),
        ("8 1 0 S x\n", 0, "does not belong"),
        ("6 1 a P 0 again\n", 0, "already exists"),
        ("%EventDef PajePopState 50\n% Time date\n%EndEventDef\n", 2, "needs a Type field"),
        ("%EventDef PajePopState 3\n", 0, "defined twice"),
        (&"x".repeat(2 * MAX_LINE_BYTES), 0, "at most 1048576 bytes"),
        (&deep_states, MAX_STATE_DEPTH, "at most 10000 deep"),
        (&deep_containers, 2 * MAX_CONTAINER_DEPTH + 1, "at most 256 deep"),
    ];
    for (body, line, cause) in faults {
        let message = read(body).unwrap_err().to_string();
        assert!(
            message.contains(&format!("t.paje:{}: ", FIRST + line)) && message.contains(cause),
            "{message}"
        );
    }
    assert!(load_as("t", "# old\r%EventDef\r").unwrap_err().to_string().contains("bare CR"));
    assert!(load_as("t", "").unwrap_err().to_string().contains("not a Paje trace"));
}
