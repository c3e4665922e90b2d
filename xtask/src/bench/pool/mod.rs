//! trimtab-pool beside serial code, rayon, chili and oneTBB.

mod programs;

use std::fmt::Write;

use anyhow::{Context, Result, ensure};

use super::Args;
use super::stats::{median, verdict};
use programs::{Case, Programs, number};

const RUNTIMES: [&str; 6] = ["serial", "trimtab", "trimtab-free", "rayon", "chili", "tbb"];
const HEADINGS: &str = "serial | **trimtab-pool** | free `join` | rayon | chili | oneTBB";
const OURS: usize = 1;
const FREE_JOIN: usize = 2;
const RAYON: usize = 3;
const CHILI: usize = 4;
/// How often each runtime gets its turn at a workload, and for how long.
const TURNS: usize = 5;
const TURN_MILLISECONDS: u32 = 50;
/// These are nearly all serial work, so the runtimes are close and it takes more turns to tell them apart.
const CLOSE_RACES: [&str; 3] = ["quicksort", "skewed-loop", "wavefront"];
const CLOSE_RACE_TURNS: usize = 11;

struct Workload {
    name: &'static str,
    title: &'static str,
    timed_size: u32,
    /// The size under callgrind, the number of units in it, and the unit.
    counted: Option<(u32, f64, &'static str)>,
}

const fn workload(
    name: &'static str,
    title: &'static str,
    timed_size: u32,
    counted: Option<(u32, f64, &'static str)>,
) -> Workload {
    Workload { name, title, timed_size, counted }
}

const WORKLOADS: [Workload; 8] = [
    workload("fib", "fib(30), no cut-off", 30, Some((23, 46_367.0, "fib(23), per fork"))),
    workload("tree-sum", "tree sum, 1 MiB, 64 times", 21, Some((17, 65_535.0, "tree sum, per fork"))),
    workload("tree-sum-large", "tree sum, 64 MiB", 21, None),
    workload("queens", "11 queens", 11, Some((9, 1e3, "9 queens, thousands"))),
    workload(
        "quicksort",
        "quicksort, 1M",
        1_000_000,
        Some((50_000, 50_000.0, "quicksort of 50,000, per element")),
    ),
    workload(
        "uts",
        "unbalanced tree, 4,000 roots",
        4000,
        Some((300, 1e3, "unbalanced tree, 300 roots, thousands")),
    ),
    workload(
        "skewed-loop",
        "skewed loop, 10,000",
        10_000,
        Some((1000, 1000.0, "skewed loop of 1,000, per item")),
    ),
    workload(
        "wavefront",
        "wavefront, 96 x 96 tiles",
        96,
        Some((24, 576.0, "wavefront of 24 x 24, per tile")),
    ),
];

/// One workload at one number of threads.
struct Row {
    workload: &'static str,
    title: &'static str,
    threads: u32,
    /// Beside `RUNTIMES`.
    figures: Vec<Option<f64>>,
    /// For times, the median of the ratios within each turn.
    of_rayon: f64,
    /// The same for the free `join`, where it ran.
    free_of_rayon: Option<f64>,
}

/// The runtimes' cases, or None where one has nothing of its own to show.
fn cases(workload: &'static str, threads: u32, size: u32) -> [Option<Case>; 6] {
    RUNTIMES.map(|runtime| {
        let absent = match runtime {
            "serial" => threads > 1,
            "chili" => workload == "wavefront",
            "trimtab-free" => matches!(workload, "wavefront" | "skewed-loop"),
            _ => false,
        };
        (!absent).then_some(Case { runtime, workload, threads, size })
    })
}

/// Measures each runtime in turn, starting with another each time, and checks that all get the same result.
fn compare(
    title: &'static str,
    cases: [Option<Case>; 6],
    turns: usize,
    measure: impl Fn(Case) -> Result<(f64, f64)>,
) -> Result<Row> {
    let (mut samples, mut agreed) = (vec![Vec::<f64>::new(); cases.len()], None);
    for column in (0..turns).flat_map(|turn| (0..cases.len()).map(move |place| (turn + place) % cases.len()))
    {
        let Some(case) = cases[column] else { continue };
        let (figure, result) = measure(case)?;
        ensure!(*agreed.get_or_insert(result) == result, "{} gets another result for {title}", case.runtime);
        samples[column].push(figure);
    }
    let against_rayon = |column: usize| {
        let ratios: Vec<f64> =
            samples[column].iter().zip(&samples[RAYON]).map(|(ours, rayon)| ours / rayon).collect();
        median(&ratios)
    };
    let free_of_rayon = cases[FREE_JOIN].map(|_| against_rayon(FREE_JOIN));
    let figures = samples.iter().map(|column| (!column.is_empty()).then(|| median(column))).collect();
    let Case { workload, threads, .. } = cases[OURS].context("trimtab-pool runs every workload")?;
    Ok(Row { workload, title, threads, figures, of_rayon: against_rayon(OURS), free_of_rayon })
}

fn table(out: &mut String, caption: &str, rows: &[Row]) -> Result<()> {
    writeln!(
        out,
        "\n| {caption} | Threads | {HEADINGS} | trimtab-pool / rayon |\n|---{}|",
        "|--:".repeat(8)
    )?;
    for Row { title, threads, figures, of_rayon, .. } in rows {
        let cell = |figure: &Option<f64>| {
            figure.map_or(String::new(), |n| format!("{n:.*}", usize::from(n < 1000.0)))
        };
        let cells: Vec<String> = figures.iter().map(cell).collect();
        writeln!(out, "| {title} | {threads} | {} | {of_rayon:.2} |", cells.join(" | "))?;
    }
    Ok(())
}

fn timed(programs: &Programs, title: &'static str, cases: [Option<Case>; 6], turns: usize) -> Result<Row> {
    compare(title, cases, turns, |case| {
        programs.time(case, TURN_MILLISECONDS).map(|(seconds, result)| (seconds * 1e3, result))
    })
}

fn counts(programs: &Programs, threads: u32) -> Result<Vec<Row>> {
    let counted = WORKLOADS.iter().filter_map(|workload| Some((workload.name, workload.counted?)));
    let row = |(name, (size, units, title))| {
        compare(title, cases(name, threads, size), 1, |case| {
            programs.count(case).map(|(count, result)| (count / units, result))
        })
    };
    counted.map(row).collect()
}

/// The table of targets.
struct Targets(String);

impl Targets {
    fn add(&mut self, work: &str, target: &str, measured: String, met: bool) {
        self.0 += &format!("| {work} | {target} | {measured} | {} |\n", verdict(met));
    }

    fn joins(&mut self, times: &[Row], counts: &[Row]) {
        let is_fine_grained = |row: &&Row| row.workload == "fib" || row.workload.starts_with("tree-sum");
        for row in counts.iter().filter(is_fine_grained).filter(|row| row.threads == 1) {
            self.add(
                row.title,
                "<= 1/3 of rayon's instructions",
                format!("{:.3}", row.of_rayon),
                row.of_rayon <= 1.0 / 3.0,
            );
            if let ("fib", Some(ours), Some(chili)) = (row.workload, row.figures[OURS], row.figures[CHILI]) {
                self.add(
                    row.title,
                    "fewer instructions than chili",
                    format!("{ours:.1} against {chili:.1}"),
                    ours < chili,
                );
            }
        }
        for row in times.iter().filter(is_fine_grained) {
            let serial = row.figures[0].zip(row.figures[RAYON]);
            let serial = serial
                .map_or(String::new(), |(serial, rayon)| format!(" (serial code: {:.2})", serial / rayon));
            let work = format!("{}, on {}", row.title, row.threads);
            self.add(
                &work,
                "<= 1/2 of rayon's time",
                format!("{:.2}{serial}", row.of_rayon),
                row.of_rayon <= 0.5,
            );
        }
        let mut ratios: Vec<(f64, &Row, &str)> = Vec::new();
        for row in times {
            ratios.push((row.of_rayon, row, ""));
            ratios.extend(row.free_of_rayon.map(|ratio| (ratio, row, ", with the free `join`")));
        }
        if let Some((worst, row, how)) = ratios.into_iter().max_by(|a, b| a.0.total_cmp(&b.0)) {
            let measured = format!("at worst {worst:.2}: {}, on {}{how}", row.title, row.threads);
            self.add(
                "every benchmark, with either `join`",
                "<= 1.05 of rayon's time",
                measured,
                worst <= 1.05,
            );
        }
    }

    fn spawns(&mut self, programs: &Programs) -> Result<()> {
        let shapes = [
            ("spawn-loop", 50_000, "`spawn` in a loop"),
            ("spawn-fib", 22, "`spawn` in fib, with fib's own code"),
        ];
        for (workload, size, title) in shapes {
            let (count, spawns) = programs.count(Case { runtime: "trimtab", workload, threads: 1, size })?;
            self.add(title, "<= 150 instructions", format!("{:.0}", count / spawns), count / spawns <= 150.0);
        }
        Ok(())
    }

    fn elasticity(&mut self, programs: &Programs) -> Result<()> {
        let percent = 100.0 * number(&programs.report("idle")?, "share_of_a_core")?;
        self.add("idle for 3 s", "< 0.1% of a core", format!("{percent:.3}%"), percent < 0.1);
        let follow = programs.report("follow")?;
        for (key, work) in [
            ("cut_seconds", "the mask is cut from 2 CPUs to 1"),
            ("restored_seconds", "the mask is restored"),
        ] {
            let milliseconds = 1e3 * number(&follow, key)?;
            self.add(
                work,
                "followed within 100 ms",
                format!("{milliseconds:.0} ms, the worst of 10"),
                milliseconds <= 100.0,
            );
        }
        let (wrong, tasks) = (number(&follow, "wrong")?, number(&follow, "tasks")?);
        self.add(
            "tasks meanwhile",
            "none lost or run twice",
            format!("{wrong} of {:.0} million", tasks / 1e6),
            wrong == 0.0,
        );
        Ok(())
    }
}

pub fn measure(_: &Args) -> Result<String> {
    let programs = &Programs::build()?;
    let mut times = Vec::new();
    for Workload { name, title, timed_size, .. } in &WORKLOADS {
        let turns = if CLOSE_RACES.contains(name) { CLOSE_RACE_TURNS } else { TURNS };
        for threads in [1, 2] {
            times.push(timed(programs, title, cases(name, threads, *timed_size), turns)?);
        }
    }
    // Counts do not depend on load, so the two halves share the machine.
    let (one, two) = std::thread::scope(|scope| {
        let two = scope.spawn(|| counts(programs, 2));
        (counts(programs, 1), two.join().expect("counting does not panic"))
    });
    let counts: Vec<Row> = one?.into_iter().zip(two?).flat_map(<[Row; 2]>::from).collect();

    let mut chains = Vec::new();
    for (leaves, title) in [(2, "two leaves of 20 ms"), (20, "a chain of 20 such leaves")] {
        chains.push((10.0 * f64::from(leaves), timed(programs, title, cases("chain", 2, leaves), 3)?));
    }
    let ideals: Vec<f64> = chains.iter().map(|(ideal, _)| *ideal).collect();
    times.extend(chains.into_iter().map(|(_, row)| row));

    let mut targets = Targets("| Work | Target | Measured | |\n|---|---|---|---|\n".into());
    targets.joins(&times, &counts);
    for (row, ideal) in times.iter().filter(|row| row.workload == "chain").zip(ideals) {
        let ours = row.figures[OURS].context("the chain was timed")?;
        targets.add(
            &format!("{}, on 2", row.title),
            &format!("within 10% of {ideal} ms"),
            format!("{ours:.1} ms"),
            ours <= 1.1 * ideal,
        );
    }
    targets.spawns(programs)?;
    targets.elasticity(programs)?;

    let mut out = targets.0;
    table(&mut out, "Milliseconds", &times)?;
    table(&mut out, "Instructions", &counts)?;
    Ok(out)
}
