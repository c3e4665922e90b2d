//! Three genome assemblers under the CPU tuner: the same contigs, at the same speed.

use std::collections::HashSet;
use std::fmt::Write;
use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};

use super::Args;
use super::stats::{median, verdict};

const RUNS: usize = 3;
const READ: usize = 100;
const FRAGMENT: usize = 300;
/// The length and coverage of each genome in the sample.
const GENOMES: [(usize, usize); 3] = [(60_000, 30), (80_000, 20), (60_000, 12)];
const K: usize = 31;

/// A name, the command, which runs beside `reads.fa`, and where it leaves its contigs.
const ASSEMBLERS: [(&str, &str, &str); 3] = [
    ("MEGAHIT", "megahit --12 reads.fa --k-list 21,41,61 -t 2 -o out", "out/final.contigs.fa"),
    ("IDBA-UD", "idba_ud -r reads.fa --mink 20 --maxk 60 --num_threads 2 -o out", "out/contig.fa"),
    ("metaSPAdes", "metaspades --12 reads.fa --only-assembler -k 33 -t 2 -o out", "out/contigs.fasta"),
];

pub fn measure(args: &Args) -> Result<String> {
    let folder = tempfile::tempdir()?;
    let folder = folder.path();
    fs::write(folder.join("reads.fa"), reads()?)?;
    let mut table = format!(
        "Measured live: {RUNS} untuned runs alternate with {RUNS} under `trimtab run --tune cpu`, on generated \
         paired reads of three genomes (200 kb in all, with sequencing errors). Times are medians and include writing the report. \
         Contigs are compared as sets of {K}-mers; the largest difference is shown.\n\n\
         | Assembler | Untuned | Tuned | Speed | Target: 98% | {K}-mers | Untuned runs differ by | Tuned runs differ \
         from the nearest by | Target: no more |\n|---|--:|--:|--:|---|--:|--:|--:|---|\n"
    );
    for (name, command, contigs) in ASSEMBLERS {
        let (mut seconds, mut kmers) = ([vec![], vec![]], [vec![], vec![]]);
        for tuned in [false, true].repeat(RUNS) {
            let mut run = Command::new("env");
            if tuned {
                run.arg(args.trimtab.canonicalize()?).args(["run", "--tune", "cpu", "--out", "run", "--"]);
            }
            let start = Instant::now();
            let ran = testkit::run(run.args(command.split(' ')).current_dir(folder));
            seconds[usize::from(tuned)].push(start.elapsed().as_secs_f64());
            ensure!(ran.status.success(), "{command} failed:\n{}{}", ran.stdout, ran.stderr);
            kmers[usize::from(tuned)].push(kmers_of(&folder.join(contigs))?);
            ["out", "run"]
                .iter()
                .map(|name| folder.join(name))
                .filter(|made| made.exists())
                .try_for_each(fs::remove_dir_all)?;
        }
        let [plain, tuned] = &kmers;
        let differences = |run| plain.iter().map(move |other| other.symmetric_difference(run).count());
        let among_plain = plain.iter().flat_map(differences).max().unwrap_or(0);
        let from_plain = tuned.iter().filter_map(|run| differences(run).min()).max().unwrap_or(0);
        let [untuned_s, tuned_s] = seconds.map(|seconds| median(&seconds));
        let speed = untuned_s / tuned_s;
        writeln!(
            table,
            "| {name} | {untuned_s:.2} s | {tuned_s:.2} s | {:.1}% | {} | {} | {among_plain} | {from_plain} | {} |",
            speed * 100.0,
            verdict(speed >= 0.98),
            plain[0].len(),
            verdict(from_plain <= among_plain)
        )?;
    }
    Ok(table)
}

fn reverse_complement(bases: &[u8]) -> Vec<u8> {
    let complement =
        |base: &u8| b"ACGT".iter().position(|known| known == base).map_or(*base, |at| b"TGCA"[at]);
    bases.iter().rev().map(complement).collect()
}

/// Interleaved pairs in FASTA.
fn reads() -> Result<String> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut fasta = String::new();
    for (species, (length, coverage)) in GENOMES.into_iter().enumerate() {
        let genome: Vec<u8> = (0..length).map(|_| b"ACGT"[random.usize(..4)]).collect();
        for pair in 0..length * coverage / (2 * READ) {
            let size = FRAGMENT + random.usize(..20) + random.usize(..20);
            let fragment = &genome[random.usize(..length - size)..][..size];
            for (mate, strand) in [(1, fragment.to_vec()), (2, reverse_complement(fragment))] {
                let misread =
                    |base: &u8| if random.f64() < 0.005 { b"CGTA"[random.usize(..4)] } else { *base };
                let read: String = strand[..READ].iter().map(misread).map(char::from).collect();
                writeln!(fasta, ">{species}.{pair}/{mate}\n{read}")?;
            }
        }
    }
    Ok(fasta)
}

/// Assemblers name, order, orient and rotate contigs freely. Canonical k-mers depend on none of that.
fn kmers_of(contigs: &Path) -> Result<HashSet<Vec<u8>>> {
    let mut kmers = HashSet::new();
    for record in fs::read_to_string(contigs)?.split('>') {
        let bases: Vec<u8> = record.lines().skip(1).flat_map(str::bytes).collect();
        let other_strand = reverse_complement(&bases);
        kmers.extend(bases.windows(K).zip(other_strand.windows(K).rev()).map(|(a, b)| a.min(b).to_vec()));
    }
    ensure!(!kmers.is_empty(), "{} holds no contigs", contigs.display());
    Ok(kmers)
}
