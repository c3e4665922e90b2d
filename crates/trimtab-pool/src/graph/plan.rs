//! What can be worked out before a graph runs, in time linear in its size.

pub(super) struct Plan {
    /// Task `i`'s successors are `successors[starts[i]..starts[i + 1]]`.
    starts: Vec<usize>,
    successors: Vec<usize>,
    pub(super) predecessor_counts: Vec<usize>,
    /// The cost of the costliest chain that begins with each task.
    pub(super) ranks: Vec<u64>,
}

impl Plan {
    /// The error holds the tasks of one cycle, in order.
    pub(super) fn new(costs: &[u64], edges: &[(usize, usize)]) -> Result<Self, Vec<usize>> {
        let tasks = costs.len();
        let (mut starts, mut predecessor_counts) = (vec![0; tasks + 1], vec![0; tasks]);
        for &(before, after) in edges {
            starts[before] += 1;
            predecessor_counts[after] += 1;
        }
        (0..tasks).for_each(|task| starts[task + 1] += starts[task]);
        let mut successors = vec![0; edges.len()];
        for &(before, after) in edges.iter().rev() {
            starts[before] -= 1;
            successors[starts[before]] = after;
        }
        let mut plan = Self { starts, successors, predecessor_counts, ranks: vec![0; tasks] };

        let mut waiting = plan.predecessor_counts.clone();
        let mut order: Vec<usize> = (0..tasks).filter(|&task| waiting[task] == 0).collect();
        let mut visited = 0;
        while let Some(&task) = order.get(visited) {
            visited += 1;
            for &successor in plan.successors(task) {
                waiting[successor] -= 1;
                if waiting[successor] == 0 {
                    order.push(successor);
                }
            }
        }
        if let Some(stuck) = waiting.iter().position(|&count| count > 0) {
            return Err(cycle_behind(stuck, &waiting, edges));
        }
        for &task in order.iter().rev() {
            let longest = plan.successors(task).iter().map(|&successor| plan.ranks[successor]).max();
            plan.ranks[task] = costs[task].saturating_add(longest.unwrap_or(0));
        }
        Ok(plan)
    }

    #[inline]
    pub(super) fn successors(&self, task: usize) -> &[usize] {
        &self.successors[self.starts[task]..self.starts[task + 1]]
    }
}

/// Every task that still waits has a predecessor that does, so walking backwards must come round.
fn cycle_behind(stuck: usize, waiting: &[usize], edges: &[(usize, usize)]) -> Vec<usize> {
    let mut blocker = vec![0; waiting.len()];
    for &(before, after) in edges.iter().filter(|(before, _)| waiting[*before] > 0) {
        blocker[after] = before;
    }
    let on_cycle = (0..waiting.len()).fold(stuck, |task, _| blocker[task]);
    let backwards =
        std::iter::successors(Some(on_cycle), |&task| Some(blocker[task]).filter(|&next| next != on_cycle));
    let mut cycle: Vec<usize> = backwards.collect();
    cycle.reverse();
    let first_added = (0..cycle.len()).min_by_key(|&place| cycle[place]).unwrap_or(0);
    cycle.rotate_left(first_added);
    cycle
}
