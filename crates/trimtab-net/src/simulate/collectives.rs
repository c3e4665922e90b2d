//! One task's share of a collective operation, as messages. A group is in ascending order.

use super::{Tag, Work};
use crate::op::Task;

/// Collective operations match in order among themselves, and never a program's own messages.
const TAG: Tag = Tag::MAX;

fn send(to: Task, bytes: u64) -> Work {
    Work::Send { to, tag: TAG, bytes, blocks: true }
}

fn recv(from: Task) -> Work {
    Work::Recv { from, tag: TAG, blocks: true }
}

fn distances(members: usize) -> impl DoubleEndedIterator<Item = usize> {
    (0..members.next_power_of_two().ilog2()).map(|round| 1 << round)
}

/// Dissemination: after it, everyone has heard from everyone.
pub fn exchange(task: Task, group: &[Task], bytes: u64) -> Vec<Work> {
    let Ok(place) = group.binary_search(&task) else { return Vec::new() };
    let at = |ahead: usize| group[(place + ahead) % group.len()];
    distances(group.len())
        .flat_map(|distance| [send(at(distance), bytes), recv(at(group.len() - distance))])
        .collect()
}

/// A task's parent and children in a binomial tree, the largest subtree first. The root need not be in the group.
fn relatives(task: Task, root: Task, group: &[Task]) -> (Option<Task>, Vec<Task>) {
    let (Ok(origin), Ok(place)) = (group.binary_search(&root), group.binary_search(&task)) else {
        return match group.first() {
            Some(&first) if task == root => (None, vec![first]),
            Some(&first) if group.binary_search(&task).is_ok() => {
                let (parent, children) = relatives(task, first, group);
                (parent.or(Some(root)), children)
            }
            _ => (None, Vec::new()),
        };
    };
    let rank = (place + group.len() - origin) % group.len();
    let member = |rank: usize| group[(origin + rank) % group.len()];
    let is_child = |&distance: &usize| rank.is_multiple_of(2 * distance) && rank + distance < group.len();
    let children = distances(group.len()).rev().filter(is_child).map(|distance| member(rank + distance));
    ((rank > 0).then(|| member(rank & (rank - 1))), children.collect())
}

pub fn multicast(task: Task, root: Task, group: &[Task], bytes: u64) -> Vec<Work> {
    let (parent, children) = relatives(task, root, group);
    parent.map(recv).into_iter().chain(children.into_iter().map(|child| send(child, bytes))).collect()
}

/// Up a tree to the first receiver, and from there down a tree to the others.
pub fn reduce(task: Task, senders: &[Task], receivers: &[Task], bytes: u64) -> Vec<Work> {
    let Some(&root) = receivers.first() else { return Vec::new() };
    let (parent, children) = relatives(task, root, senders);
    let up = children.into_iter().rev().map(recv).chain(parent.map(|parent| send(parent, bytes)));
    up.chain(multicast(task, root, receivers, bytes)).collect()
}
