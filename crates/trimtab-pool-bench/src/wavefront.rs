//! The longest common subsequence of two texts, in square tiles that each wait for the one above and the one to
//! the left. trimtab-pool runs a graph that is built once, and rayon, which has none, spawns on counters.

use std::sync::atomic::Ordering::{AcqRel, Relaxed};
use std::sync::atomic::{AtomicU8, AtomicU32};

use anyhow::{Result, bail};
use trimtab_pool::{Graph, Pool};

use crate::Timer;
use crate::kernels::mix;
use crate::runtimes::rayon::Runtime as Rayon;

const TILE: usize = 32;

/// The last row that was computed in one column of tiles, or the last column in one row after its corner.
#[repr(align(64))]
struct Edge([AtomicU32; TILE + 1]);

struct Table {
    side: usize,
    text: Vec<u8>,
    bottoms: Vec<Edge>,
    rights: Vec<Edge>,
}

impl Table {
    fn new(side: usize) -> Self {
        let edges = || (0..side).map(|_| Edge([const { AtomicU32::new(0) }; TILE + 1])).collect();
        let text = (0..2 * side * TILE).map(|i| mix(i as u64) as u8 % 4).collect();
        Self { side, text, bottoms: edges(), rights: edges() }
    }

    #[inline(never)]
    fn tile(&self, row: usize, column: usize) {
        let (bottom, right) = (&self.bottoms[column].0, &self.rights[row].0);
        let (down, across) =
            (&self.text[row * TILE..][..TILE], &self.text[(self.side + column) * TILE..][..TILE]);
        let mut cells: [u32; TILE + 1] =
            std::array::from_fn(|j| if row == 0 { 0 } else { bottom[j].load(Relaxed) });
        for i in 0..TILE {
            let mut left = if column == 0 { 0 } else { right[i].load(Relaxed) };
            let mut diagonal = std::mem::replace(&mut cells[0], left);
            for j in 0..TILE {
                // Neighbours differ by at most one, so this is the usual maximum of three. `max` itself compiles
                // to branches here, which are mispredicted, and to none in C++.
                let matched = u32::from(down[i] == across[j]);
                left = diagonal + (matched | (left - diagonal) | (cells[j + 1] - diagonal));
                diagonal = std::mem::replace(&mut cells[j + 1], left);
            }
            right[i].store(left, Relaxed);
        }
        bottom.iter().zip(cells).for_each(|(edge, cell)| edge.store(cell, Relaxed));
    }

    fn answer(&self) -> u64 {
        self.bottoms[self.side - 1].0[TILE].load(Relaxed).into()
    }

    fn tiles(&self) -> impl Iterator<Item = (usize, usize)> {
        (0..self.side * self.side).map(|tile| (tile / self.side, tile % self.side))
    }
}

/// Goes on with one ready successor, as a `Graph` does, and spawns only the other.
fn spawn_tile<'a>(
    scope: &rayon::Scope<'a>,
    table: &'a Table,
    waiting: &'a [AtomicU8],
    mut row: usize,
    mut column: usize,
) {
    let release = |row: usize, column: usize| {
        row.max(column) < table.side && waiting[row * table.side + column].fetch_sub(1, AcqRel) == 1
    };
    loop {
        table.tile(row, column);
        match (release(row + 1, column), release(row, column + 1)) {
            (true, true) => {
                scope.spawn(move |scope| spawn_tile(scope, table, waiting, row + 1, column));
                column += 1;
            }
            (false, true) => column += 1,
            (true, false) => row += 1,
            (false, false) => return,
        }
    }
}

pub fn run(runtime: &str, threads: usize, side: usize, timer: Timer) -> Result<()> {
    let table = &Table::new(side);
    match runtime {
        "serial" => timer.measure(|| {
            table.tiles().for_each(|(row, column)| table.tile(row, column));
            table.answer()
        }),
        "trimtab" => {
            let (pool, mut graph, mut tasks) = (Pool::new(threads), Graph::new(), Vec::new());
            for (row, column) in table.tiles() {
                let task = graph.add("tile", 1, move || table.tile(row, column));
                for (_, back) in [(column, 1), (row, side)].into_iter().filter(|&(place, _)| place > 0) {
                    graph.order(tasks[tasks.len() - back], task);
                }
                tasks.push(task);
            }
            timer.measure(|| {
                pool.run(|_| graph.run()).expect("a grid has no cycle");
                table.answer()
            });
        }
        "rayon" => {
            let pool = Rayon::new(threads).0;
            let counts: Vec<u8> =
                table.tiles().map(|(row, column)| u8::from(row > 0) + u8::from(column > 0)).collect();
            timer.measure(|| {
                let waiting: Vec<AtomicU8> = counts.iter().map(|&count| count.into()).collect();
                pool.scope(|scope| spawn_tile(scope, table, &waiting, 0, 0));
                table.answer()
            });
        }
        _ => bail!("{runtime} cannot run a graph"),
    }
    Ok(())
}
