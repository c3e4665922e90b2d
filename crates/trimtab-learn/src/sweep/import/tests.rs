use super::*;

const PCM: &str = "System,,,,,,,Socket 0,,Proc Energy (Joules),,DRAM Energy (Joules),\n\
    Date,Time,EXEC,IPC,READ,INST,TIME(ticks),EXEC,IPC,SKT0,SKT1,SKT0,SKT1\n\
    2024-01-01,23:59:57.000,0.5,1,8,4000,4000,9,9,100,100,10,10\n\
    2024-01-01,23:59:59.000,0.5,1,8,4000,4000,9,9,100,100,10,10\n\
    2024-01-02,00:00:01.000,0.5,4,8,4000,4000,9,9,100,100,10,10\n";

const PERF: &str = "# started on Mon Jan  1 10:00:00 2024\n\n\
    1.0,S0,8,40.0,Joules,power/energy-pkg/,1000,100.00,,\n\
    1.0,S1,8,60.0,Joules,power/energy-pkg/,1000,100.00,,\n\
    1.0,S0,8,3000000,,cpu_core/instructions/u,1000,100.00,1.5,insn per cycle\n\
    1.0,S0,8,1000000,,cpu_atom/instructions/u,1000,100.00,,\n\
    1.0,S0,8,2000000,,cycles:u,1000,100.00,,\n\
    1.0,S0,8,90,,cpu/event=0x3c,umask=0/,1000,100.00,,\n\
    1.0,S0,8,<not supported>,,cache-misses,0,100.00,,\n\
    1.0,,,,,,,,0.3,stalled cycles per insn\n\
    the job says hello, twice\n\
    3.0,S0,8,50.0,Joules,power/energy-pkg/,1000,100.00,,\n\
    3.0,S0,8,<not counted>,,cpu_core/instructions/u,0,100.00,,\n\
    3.0,S0,8,<not counted>,,cpu/event=0x3c,umask=0/,0,0.00,,\n";

const TURBOSTAT: &str = "turbostat version 2024.05.10\nthe job says: \
    Time_Of_Day_Seconds\tCore\tCPU\tAvg_MHz\tPkgWatt\tRAMWatt\n100.0\t-\t-\t1000\t10.0\t0.00\n100.0\t0\t0\t7\t99\t0\n\
    Time_Of_Day_Seconds\tCore\tCPU\tAvg_MHz\tPkgWatt\tRAMWatt\n102.0\t-\t-\t2000\t20.0\t0.00\n102.0\t0\t1\t7\n\
    Time_Of_Day_Seconds\tCore\tCPU\tAvg_MHz\tPkgWatt\tRAMWatt\n104.0\t-\t-\t20";

fn parse(text: &str) -> Log {
    Log::parse("log", text.as_bytes(), None).unwrap()
}

fn totals(log: &Log) -> (Tool, f64, Option<f64>, Option<f64>) {
    (log.tool, log.time_s, log.energy_j.map(f64::round), log.instructions.map(f64::round))
}

#[test]
fn pcm_gives_system_rates_and_the_energy_of_all_sockets() {
    let log = parse(PCM);
    assert_eq!(totals(&log), (Tool::Pcm, 6.0, Some(660.0), Some(12e9)));
    assert_eq!([log.counters["ipc"], log.counters["read"], log.counters["dram_power"]], [2.0, 4.0, 10.0]);
    let european = format!("\u{feff}{}", PCM.replace(',', ";").replace('.', ",").replace('\n', ";\r\n\r\n"));
    assert_eq!(parse(&european), log);
}

#[test]
fn a_damaged_pcm_row_is_named_and_its_time_still_counts() {
    let log = parse(&PCM.replace("59.000,0.5,1,8", "59.000,0.5"));
    assert_eq!(log.notes, ["log: line 4 is damaged, and is left out (1 in all)"]);
    let longer = format!("{PCM}2024-01-02,00:00:03.000,0.5,4,8,4000,4000,9,9,100,100,10,10\n");
    assert_eq!(totals(&parse(&longer.replace("59.000,0.5,1,8", "59.000,0.5"))), totals(&parse(&longer)));
}

#[test]
fn one_pcm_row_needs_an_interval() {
    let one: String = PCM.split_inclusive('\n').take(3).collect();
    assert!(parse(&one).notes[0].contains("1 s is assumed"));
    let log = Log::parse("log", one.as_bytes(), Some(2.0)).unwrap();
    assert_eq!((log.time_s, log.counters["proc_power"], log.notes.len()), (2.0, 100.0, 0));
}

#[test]
fn perf_adds_up_sockets_and_kinds_of_core_and_never_invents_a_zero() {
    let log = parse(PERF);
    assert_eq!(totals(&log), (Tool::Perf, 3.0, Some(150.0), Some(4e6)));
    assert_eq!([log.counters["ipc"], log.counters["event_0x3c_umask_0"]], [2.0, 90.0]);
    assert!(!log.counters.contains_key("cache_misses"));
    assert!(log.notes.iter().all(|note| note.contains("measured for 33%")), "{:?}", log.notes);
    assert_eq!(parse("0.5;1,50;msec;task-clock;1500;100,00;;\n").counters["task_clock"], 3.0);
}

#[test]
fn turbostat_gives_its_summary_rows() {
    let log = parse(TURBOSTAT);
    assert_eq!(totals(&log), (Tool::Turbostat, 4.0, Some(60.0), None));
    assert_eq!((log.counters["avg_mhz"], log.counters.get("dram_power")), (1500.0, None));
    assert_eq!(log.notes, ["log: line 9 is damaged, and is left out (1 in all)"]);
    let command = parse("12.5 sec\nAvg_MHz\tPkg_J\tRAM_J\n900\t200.0\t50.0\n");
    assert_eq!(totals(&command), (Tool::Turbostat, 12.5, Some(250.0), None));
}

#[test]
fn what_cannot_be_read_is_refused_with_its_cause() {
    for (text, cause) in [
        ("workload,time_s\na,1\n", "not the output of"),
        ("0.5,1,50,msec,task-clock,1500,100,00,,\n", "line 1: decimal commas"),
        (&PERF.repeat(2), "line 17: the time does not move forward"),
        (&PCM.repeat(2), "line 7: a second header"),
        ("Avg_MHz\tPkgWatt\n", "no whole interval"),
    ] {
        let error = Log::parse("log", text.as_bytes(), None).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn no_cut_or_changed_byte_gives_a_panic_or_a_number_that_is_not_finite() {
    for text in [PCM, PERF, TURBOSTAT] {
        for at in 0..text.len() {
            let changed =
                b",\n0\"/".map(|byte| [&text.as_bytes()[..at], &[byte], &text.as_bytes()[at + 1..]].concat());
            for bytes in changed.iter().map(Vec::as_slice).chain([&text.as_bytes()[..at]]) {
                let Ok(log) = Log::parse("log", bytes, None) else { continue };
                assert!(log.counters.values().chain([&log.time_s]).all(|value| value.is_finite()), "{log:?}");
            }
        }
    }
}
