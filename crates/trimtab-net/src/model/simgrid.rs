//! Exports a model as a SimGrid platform: the `smpi/*` settings, and the cluster that they refer to.
//!
//! SMPI charges a small message `os`, then the network, then `or`, one after the other. Real overheads
//! overlap the transfer, so where they add up to more than half a round trip they are scaled down to fit. The
//! network gets what remains, as factors of the links' latency and bandwidth.

use super::{Error, Line, Model, Operation};

const HOSTS: usize = 1024;
/// Each host's link. The factors carry the real figures, so these only have to be in a sensible range.
const LINK_LATENCY_S: f64 = 1e-6;
const FALLBACK_BYTES_PER_S: f64 = 1e10;
/// SMPI adds this envelope to every message.
const ENVELOPE_BYTES: f64 = 16.0;
/// The most that the overheads may take of a one-way trip.
const OVERHEAD_SHARE: f64 = 0.95;
/// A line with a negative base needs steps, since SimGrid has no negative latency. Each spans this ratio of costs.
const STEP_RATIO: f64 = 1.04;
const MOST_STEPS: usize = 160;

/// A cost of `base_s + per_byte_s * bytes`, with neither negative.
#[derive(Clone, Copy, Default)]
struct Affine {
    base_s: f64,
    per_byte_s: f64,
}

/// A range of sizes over which every setting is constant.
struct Piece {
    from_bytes: u64,
    send: Affine,
    isend: Affine,
    recv: Affine,
    network: Affine,
}

/// The line as SimGrid can take it, exact at `bytes`.
fn affine(line: Line, bytes: f64) -> Affine {
    if line.base_s >= 0.0 {
        Affine { base_s: line.base_s, per_byte_s: line.per_byte_s }
    } else {
        Affine { base_s: 0.0, per_byte_s: line.at(bytes) / bytes.max(1.0) }
    }
}

/// The first size of each step of a regime, with a size within it.
fn steps(trip: Line, from: u64, to: u64) -> Vec<(u64, f64)> {
    if trip.base_s >= 0.0 {
        return vec![(from, (from.max(1) as f64 * to.min(from.max(1).saturating_mul(4)) as f64).sqrt())];
    }
    let per_byte = |bytes: u64| trip.at(bytes as f64) / bytes.max(1) as f64;
    let (mut steps, mut start) = (Vec::new(), from);
    while start < to && steps.len() < MOST_STEPS {
        let mut end = start + 1;
        while end < to && (per_byte(end) / per_byte(start)).ln().abs() < STEP_RATIO.ln() {
            end = end.saturating_add(end / 200 + 1);
        }
        steps.push((start, (start as f64 + end.min(start.saturating_mul(4)) as f64) / 2.0));
        start = end;
    }
    steps
}

fn pieces(model: &Model, detached_below: u64) -> Result<Vec<Piece>, Error> {
    let ends = model.regimes.iter().skip(1).map(|next| next.from_bytes).chain([u64::MAX]);
    let mut pieces = Vec::new();
    for (regime, end) in model.regimes.iter().zip(ends) {
        let trip =
            regime.costs.get(&Operation::Pingpong).ok_or(Error::NotMeasured(Operation::Pingpong))?.median;
        for (from_bytes, bytes) in steps(trip, regime.from_bytes, end) {
            let cost = |op| regime.costs.get(&op).map(|cost| affine(cost.median, bytes)).unwrap_or_default();
            let whole = cost(Operation::Pingpong);
            let overhead = |op| if from_bytes < detached_below { cost(op) } else { Affine::default() };
            let (send, recv) = (overhead(Operation::Send), overhead(Operation::Recv));
            let share = |one_way: f64, send: f64, recv: f64| {
                let scale =
                    if send + recv > 0.0 { (OVERHEAD_SHARE * one_way / (send + recv)).min(1.0) } else { 0.0 };
                [send * scale, recv * scale, one_way - (send + recv) * scale]
            };
            let bases = share(whole.base_s / 2.0, send.base_s, recv.base_s);
            let slopes = share(whole.per_byte_s / 2.0, send.per_byte_s, recv.per_byte_s);
            let [send, recv, network] =
                [0, 1, 2].map(|it| Affine { base_s: bases[it], per_byte_s: slopes[it] });
            pieces.push(Piece { from_bytes, send, isend: cost(Operation::Isend), recv, network });
        }
    }
    Ok(pieces)
}

/// The first regime in which a send lasts for most of the transfer, and so is no longer only buffered.
fn detached_below(model: &Model) -> u64 {
    let blocks = |&bytes: &u64| {
        let cost = |operation| model.median_s(operation, bytes).unwrap_or(0.0);
        bytes >= 4096 && cost(Operation::Send) > cost(Operation::Pingpong) / 4.0
    };
    model.regimes.iter().map(|regime| regime.from_bytes).find(blocks).unwrap_or(u64::MAX).min(i32::MAX as u64)
}

/// A platform file for `smpirun -platform`, with hosts `node-0` to `node-1023`.
pub fn platform(model: &Model) -> Result<String, Error> {
    let threshold = detached_below(model);
    let pieces = pieces(model, threshold)?;
    let link_rate = model.bandwidth_bytes_per_s.unwrap_or(FALLBACK_BYTES_PER_S);
    // A setting applies to sizes above its own. The network's see the message with its envelope.
    let setting = |envelope: f64, value: &dyn Fn(&Piece) -> String| {
        let above =
            |piece: &Piece| piece.from_bytes.checked_sub(1).map_or(0, |bytes| bytes + envelope as u64);
        let usable = pieces.iter().filter(|piece| above(piece) < i32::MAX as u64);
        usable.map(|piece| format!("{}:{}", above(piece), value(piece))).collect::<Vec<_>>().join(";")
    };
    let overhead = |it: Affine| format!("{:.6e}:{:.6e}", it.base_s, it.per_byte_s);
    let latency = |piece: &Piece| {
        let seconds = (piece.network.base_s - ENVELOPE_BYTES * piece.network.per_byte_s).max(1e-12);
        format!("{:.6e}", seconds / (2.0 * LINK_LATENCY_S))
    };
    let bandwidth =
        |piece: &Piece| format!("{:.6e}", (1.0 / (piece.network.per_byte_s * link_rate)).min(1e6));
    let settings = [
        ("smpi/os", setting(0.0, &|piece| overhead(piece.send))),
        ("smpi/ois", setting(0.0, &|piece| overhead(piece.isend))),
        ("smpi/or", setting(0.0, &|piece| overhead(piece.recv))),
        ("smpi/lat-factor", setting(ENVELOPE_BYTES, &latency)),
        ("smpi/bw-factor", setting(ENVELOPE_BYTES, &bandwidth)),
        ("smpi/async-small-thresh", threshold.to_string()),
        ("smpi/send-is-detached-thresh", threshold.to_string()),
        // The measurements already include what acknowledgements and TCP's window cost.
        ("network/crosstraffic", "0".to_owned()),
        ("network/TCP-gamma", "0".to_owned()),
    ];
    let settings: String =
        settings.iter().map(|(id, value)| format!("    <prop id=\"{id}\" value=\"{value}\"/>\n")).collect();
    Ok(format!(
        "<?xml version=\"1.0\"?>\n<!DOCTYPE platform SYSTEM \"https://simgrid.org/simgrid.dtd\">\n\
         <platform version=\"4.1\">\n  <config>\n{settings}  </config>\n  \
         <cluster id=\"fitted\" prefix=\"node-\" suffix=\"\" radical=\"0-{}\" speed=\"1Gf\" \
         bw=\"{link_rate:.0}Bps\" lat=\"{LINK_LATENCY_S:e}s\" sharing_policy=\"SPLITDUPLEX\"/>\n</platform>\n",
        HOSTS - 1
    ))
}
