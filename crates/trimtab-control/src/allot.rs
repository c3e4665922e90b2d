//! How many nodes to run at which settings, when a cluster has more nodes than power.

/// Stands for a cluster of any size. Counts up to it are exact as floats.
pub const MOST_NODES: u64 = 1_000_000_000_000;
/// A second setting is a burden to operate, so it must add this share of throughput.
const WORTH_MIXING: f64 = 0.005;
/// Pairs are drawn from this many settings, those nearest the best line, so that the cost is not quadratic.
const MOST_PAIRED: usize = 256;
/// Keeps a budget of exactly ten nodes from being rounded down to nine.
const ROUNDING: f64 = 1e-12;

/// One node at one setting. Both figures are finite and above zero.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Choice {
    pub watts: f64,
    /// Work per second, in any unit.
    pub rate: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cluster {
    pub budget_w: f64,
    pub nodes: Option<u64>,
    /// What each unused one of `nodes` draws. A running node is taken to draw no less.
    pub idle_w: f64,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Allotment {
    /// Each choice that is used, with its nodes, the most nodes first. Empty if no node fits the budget.
    pub nodes_at: Vec<(usize, u64)>,
    pub throughput: f64,
    /// With the unused nodes.
    pub watts: f64,
}

/// A choice, with the watts that it adds to an idle node's.
#[derive(Clone, Copy)]
struct Point {
    choice: Option<usize>,
    watts: f64,
    rate: f64,
}

/// A line that no point lies above. It touches the points that are best when nodes can be divided.
struct Line {
    per_watt: f64,
    per_node: f64,
    touches: [Option<usize>; 2],
}

impl Cluster {
    /// What the cluster draws with no node running.
    pub fn all_idle_w(&self) -> f64 {
        self.nodes.unwrap_or(0) as f64 * self.idle_w
    }

    /// What running a node adds to that.
    pub fn added_w(&self, choice: Choice) -> f64 {
        (choice.watts - self.nodes.map_or(0.0, |_| self.idle_w)).max(0.0)
    }

    /// The most throughput if nodes could be divided, which a large cluster comes close to.
    pub fn divisible_throughput(&self, choices: &[Choice]) -> f64 {
        if self.spare_w() < 0.0 { 0.0 } else { self.bound(&self.line(&self.frontier(choices))) }
    }

    /// The best plan in whole nodes, at one setting or two.
    pub fn allot(&self, choices: &[Choice]) -> Allotment {
        if self.spare_w() < 0.0 {
            return Allotment::default();
        }
        let frontier = self.frontier(choices);
        let (mut best, mut plan) = (0.0, Vec::new());
        // Of equal plans, the one with fewer and faster nodes stays.
        for &point in frontier.iter().rev() {
            let nodes = fitting(point, self.spare_w(), self.most()).floor();
            if nodes * point.rate > best * (1.0 + ROUNDING) {
                (best, plan) = (nodes * point.rate, vec![(point, nodes)]);
            }
        }
        best *= 1.0 + WORTH_MIXING;

        // Each node at a point below the line loses at least that distance from the bound.
        let line = self.line(&frontier);
        let loss = |point: &Point| match line.touches.contains(&point.choice) {
            true => -f64::MIN_POSITIVE,
            false => (line.per_watt * point.watts + line.per_node - point.rate).max(0.0),
        };
        let mut nearest = frontier;
        nearest.sort_by(|a, b| loss(a).total_cmp(&loss(b)));
        nearest.truncate(MOST_PAIRED);
        for (at, &one) in nearest.iter().enumerate() {
            for &other in &nearest[..at] {
                if self.bound(&line) - loss(&one) - loss(&other) <= best {
                    break;
                }
                let (slow, fast) = if one.rate < other.rate { (one, other) } else { (other, one) };
                if let Some([slow_nodes, fast_nodes]) = self.improve(slow, fast, &mut best) {
                    plan = vec![(fast, fast_nodes), (slow, slow_nodes)];
                }
            }
        }
        plan.sort_by(|a, b| b.1.total_cmp(&a.1));
        Allotment {
            nodes_at: plan.iter().filter_map(|(point, nodes)| Some((point.choice?, *nodes as u64))).collect(),
            throughput: plan.iter().map(|(point, nodes)| nodes * point.rate).sum(),
            watts: plan.iter().fold(self.all_idle_w(), |sum, (point, nodes)| sum + nodes * point.watts),
        }
    }

    /// The split of two points that beats `best` by most. With the slow nodes divisible, throughput is concave
    /// in the number of fast ones, so the search walks both ways from that peak while it could still win.
    fn improve(&self, slow: Point, fast: Point, best: &mut f64) -> Option<[f64; 2]> {
        let most_fast = fitting(fast, self.spare_w(), self.most()).floor();
        let peak = match slow.rate * fast.watts > fast.rate * slow.watts {
            true => (self.spare_w() - self.most() * slow.watts) / (fast.watts - slow.watts),
            false => most_fast,
        };
        let peak = peak.floor().clamp(0.0, most_fast);
        let mut found = None;
        for (mut fast_nodes, step) in [(peak, -1.0), (peak + 1.0, 1.0)] {
            while (0.0..=most_fast).contains(&fast_nodes) {
                let room = fitting(slow, self.spare_w() - fast_nodes * fast.watts, self.most() - fast_nodes);
                let with = |slow_nodes: f64| slow_nodes * slow.rate + fast_nodes * fast.rate;
                if with(room) <= *best * (1.0 + ROUNDING) {
                    break;
                }
                if with(room.floor()) > *best {
                    (*best, found) = (with(room.floor()), Some([room.floor(), fast_nodes]));
                }
                fast_nodes += step;
            }
        }
        found
    }

    fn spare_w(&self) -> f64 {
        self.budget_w * (1.0 + ROUNDING) - self.all_idle_w()
    }

    fn most(&self) -> f64 {
        self.nodes.unwrap_or(MOST_NODES) as f64
    }

    fn bound(&self, line: &Line) -> f64 {
        line.per_watt * self.spare_w() + line.per_node * self.most()
    }

    /// The choices that no other beats in both watts and rate, from the slowest. Of equals, the first stays.
    fn frontier(&self, choices: &[Choice]) -> Vec<Point> {
        let point = |(at, &choice): (usize, &Choice)| Point {
            choice: Some(at),
            watts: self.added_w(choice),
            rate: choice.rate,
        };
        let mut points: Vec<Point> = choices.iter().enumerate().map(point).collect();
        points.sort_by(|a, b| a.watts.total_cmp(&b.watts).then(b.rate.total_cmp(&a.rate)));
        points.dedup_by(|later, kept| later.rate <= kept.rate);
        points
    }

    /// The edge of the upper convex hull over each node's share of the budget. An unused node is the origin.
    fn line(&self, frontier: &[Point]) -> Line {
        let slope = |from: &Point, to: &Point| (to.rate - from.rate) / (to.watts - from.watts);
        let mut hull = vec![Point { choice: None, watts: 0.0, rate: 0.0 }];
        for point in frontier {
            while matches!(&hull[..], [.., before, last] if slope(before, last) <= slope(last, point)) {
                hull.pop();
            }
            hull.push(*point);
        }
        let share = self.spare_w() / self.most();
        match hull.windows(2).find(|edge| edge[1].watts > share) {
            Some([from, to]) => Line {
                per_watt: slope(from, to),
                per_node: from.rate - slope(from, to) * from.watts,
                touches: [from.choice, to.choice],
            },
            _ => Line { per_watt: 0.0, per_node: hull[hull.len() - 1].rate, touches: [None; 2] },
        }
    }
}

/// How many nodes the watts and the nodes that are left allow.
fn fitting(point: Point, watts: f64, nodes: f64) -> f64 {
    if point.watts > 0.0 { (watts / point.watts).min(nodes).max(0.0) } else { nodes }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RACE: Choice = Choice { watts: 200.0, rate: 1.0 };
    const SLOW: Choice = Choice { watts: 0.615 * 200.0, rate: 1.0 / 1.313 };

    #[test]
    fn the_published_ratios_give_24_percent_at_any_budget() {
        for budget_w in [130.0, 1e3, 12_345.0, 1e6, 1e12] {
            let cluster = Cluster { budget_w, nodes: None, idle_w: 0.0 };
            let ratio = cluster.divisible_throughput(&[RACE, SLOW]) / cluster.divisible_throughput(&[RACE]);
            assert!((ratio - 1.0 / (0.615 * 1.313)).abs() < 1e-9, "{budget_w}: {ratio}");
        }
    }

    #[test]
    fn a_limit_on_nodes_spends_the_rest_on_speed() {
        let plan = |nodes| Cluster { budget_w: 20e3, nodes, idle_w: 0.0 }.allot(&[RACE, SLOW]).nodes_at;
        assert_eq!(plan(None), [(1, 162)]);
        assert_eq!(plan(Some(1000)), [(1, 162)]);
        assert_eq!(plan(Some(130)), [(1, 78), (0, 52)]);
        assert_eq!(plan(Some(100)), [(0, 100)]);
    }

    #[test]
    fn many_settings_and_many_nodes_come_within_a_node_of_the_bound() {
        let curve = |at: u32| Choice { watts: 100.0 + f64::from(at), rate: (1.0 + f64::from(at)).sqrt() };
        let line = |at: u32| Choice { watts: 100.0 + f64::from(at), rate: 1e4 + f64::from(at) };
        for shape in [curve, line] {
            let choices: Vec<Choice> = (0..20_000).map(shape).collect();
            for (budget_w, nodes) in [(1e12, None), (1e12, Some(1 << 30)), (3e4, Some(7))] {
                let cluster = Cluster { budget_w, nodes, idle_w: 0.0 };
                let (plan, bound) = (cluster.allot(&choices), cluster.divisible_throughput(&choices));
                assert!(
                    plan.throughput <= bound * (1.0 + 1e-9) && plan.throughput >= 0.99 * bound,
                    "{plan:?}"
                );
            }
        }
    }

    /// The most throughput of any whole nodes at up to `settings` of the choices.
    fn brute_force(choices: &[Choice], settings: usize, watts: f64, nodes: u64, idle_w: f64) -> f64 {
        let Some((first, rest)) = choices.split_first() else {
            return if nodes as f64 * idle_w <= watts { 0.0 } else { f64::MIN };
        };
        let drawn = |count: u64| count as f64 * first.watts.max(idle_w);
        let counts = (0..=if settings > 0 { nodes } else { 0 }).take_while(|count| drawn(*count) <= watts);
        let with = |count: u64| {
            let settings = settings - usize::from(count > 0);
            count as f64 * first.rate
                + brute_force(rest, settings, watts - drawn(count), nodes - count, idle_w)
        };
        counts.map(with).fold(f64::MIN, f64::max)
    }

    /// The best corner of the linear program: one choice up to a limit, or two that meet both limits.
    fn best_corner(cluster: &Cluster, choices: &[Choice]) -> f64 {
        let (watts, nodes) = (cluster.budget_w - cluster.all_idle_w(), cluster.most());
        let mut best: f64 = 0.0;
        for &one in choices.iter().filter(|_| watts >= 0.0) {
            best = best.max(one.rate * (watts / cluster.added_w(one)).min(nodes));
            for &other in choices {
                let (low, high) = (cluster.added_w(one), cluster.added_w(other));
                let others = (watts - nodes * low) / (high - low);
                if low < high && (0.0..=nodes).contains(&others) {
                    best = best.max(others * other.rate + (nodes - others) * one.rate);
                }
            }
        }
        best
    }

    #[test]
    fn plans_match_brute_force() {
        let mut rng = fastrand::Rng::with_seed(8);
        let mut mixed = 0;
        for _ in 0..4000 {
            // Whole watts and coarse rates make ties and exact fits common.
            let choice = |rng: &mut fastrand::Rng| {
                let watts = f64::from(rng.u32(10..60));
                Choice { watts, rate: (watts.sqrt() * (2.0 + 2.0 * rng.f64())).round() / 8.0 }
            };
            let choices: Vec<Choice> = (0..rng.usize(1..6)).map(|_| choice(&mut rng)).collect();
            let nodes = (rng.u8(..3) > 0).then(|| rng.u64(1..14));
            let idle_w = if nodes.is_some() && rng.bool() { f64::from(rng.u32(..16)) } else { 0.0 };
            let cluster = Cluster { budget_w: f64::from(rng.u32(1..400)), nodes, idle_w };
            let best = |settings| {
                brute_force(&choices, settings, cluster.budget_w, nodes.unwrap_or(40), idle_w).max(0.0)
            };
            let (plan, case) = (cluster.allot(&choices), format!("{cluster:?} {choices:?}"));

            let wanted = if best(2) > best(1) * (1.0 + WORTH_MIXING) { best(2) } else { best(1) };
            assert_eq!(plan.throughput, wanted, "{case}");
            let sum = |each: &dyn Fn(Choice) -> f64| -> f64 {
                plan.nodes_at.iter().map(|&(at, nodes)| nodes as f64 * each(choices[at])).sum()
            };
            assert_eq!(sum(&|choice| choice.rate), wanted, "{case}");
            let unused = nodes.map_or(0.0, |nodes| nodes as f64 - sum(&|_| 1.0));
            if wanted > 0.0 {
                assert_eq!(plan.watts, sum(&|choice| choice.watts.max(idle_w)) + unused * idle_w, "{case}");
                assert!(unused >= 0.0 && plan.watts <= cluster.budget_w, "{case}");
            }

            let divisible = cluster.divisible_throughput(&choices);
            assert!((divisible - best_corner(&cluster, &choices)).abs() < 1e-6, "{case}");
            assert!(best(choices.len()) <= divisible + 1e-6, "{case}");
            mixed += usize::from(plan.nodes_at.len() == 2);
        }
        assert!(mixed > 400, "only {mixed} plans had two settings");
    }
}
