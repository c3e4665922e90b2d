//! Collective operations: MPI's own where all tasks take part, and otherwise binomial trees.

use trimtab_mpi::library::{Element, World};

use super::{Error, Transport};
use crate::language::schedule::step::INTERNAL_TAG;
use crate::op::Task;

/// A task's parent and children in a binomial tree over `group`, the nearest child first.
fn family(group: &[Task], root: Task, me: Task) -> (Option<Task>, impl DoubleEndedIterator<Item = Task>) {
    let index = |task| group.binary_search(&task).unwrap_or(0);
    let (size, shift) = (group.len(), index(root));
    let place = (index(me) + size - shift) % size;
    let task = move |place: usize| group[(place + shift) % size];
    let levels = if place == 0 { size.next_power_of_two().ilog2() } else { place.trailing_zeros() };
    let children = (0..levels).map(move |level| place + (1 << level)).filter(move |&child| child < size);
    ((place > 0).then(|| task(place & (place - 1))), children.map(task))
}

fn whole_world<'a>(transport: &'a mut dyn Transport, group: &[Task]) -> Option<&'a mut World> {
    transport.mpi().filter(|world| world.ranks as usize == group.len())
}

pub fn barrier(transport: &mut dyn Transport, group: &[Task]) -> Result<(), Error> {
    if let Some(world) = whole_world(transport, group) {
        return Ok(world.barrier()?);
    }
    combine(transport, group, group[0], &mut [], &mut [], |_, _| ())?;
    broadcast(transport, group, group[0], &mut [])
}

pub fn broadcast(
    transport: &mut dyn Transport,
    group: &[Task],
    root: Task,
    data: &mut [u8],
) -> Result<(), Error> {
    if let Some(world) = whole_world(transport, group) {
        return Ok(world.broadcast(root, data)?);
    }
    let (parent, children) = family(group, root, transport.task());
    parent.into_iter().try_for_each(|parent| transport.recv(parent, INTERNAL_TAG, data))?;
    children.rev().try_for_each(|child| transport.send(child, INTERNAL_TAG, data))
}

/// Merges everyone's `data` into that of `root`.
fn combine(
    transport: &mut dyn Transport,
    group: &[Task],
    root: Task,
    data: &mut [u8],
    scratch: &mut [u8],
    merge: impl Fn(&mut [u8], &[u8]),
) -> Result<(), Error> {
    let (parent, children) = family(group, root, transport.task());
    for child in children {
        transport.recv(child, INTERNAL_TAG, scratch)?;
        merge(data, scratch);
    }
    parent.map_or(Ok(()), |parent| transport.send(parent, INTERNAL_TAG, data))
}

fn merge_each<const N: usize>(into: &mut [u8], from: &[u8], merge: impl Fn([u8; N], [u8; N]) -> [u8; N]) {
    into.as_chunks_mut()
        .0
        .iter_mut()
        .zip(from.as_chunks().0)
        .for_each(|(into, from)| *into = merge(*into, *from));
}

/// Gives the receivers the sum of the senders' `data` in `sum`, which is as long. `data` may be overwritten.
pub fn reduce(
    transport: &mut dyn Transport,
    [senders, receivers]: [&[Task]; 2],
    element: Element,
    data: &mut [u8],
    sum: &mut [u8],
) -> Result<(), Error> {
    if let Some(world) = whole_world(transport, senders)
        && (receivers.len() == 1 || receivers.len() == senders.len())
    {
        return Ok(world.sum((receivers.len() == 1).then(|| receivers[0]), element, data, sum)?);
    }
    let is_in = |group: &[Task], task| group.binary_search(&task).is_ok();
    let (me, outlet) = (transport.task(), receivers[0]);
    let hub = if is_in(senders, outlet) { outlet } else { senders[0] };
    if is_in(senders, me) {
        combine(transport, senders, hub, data, sum, |into, from| match element {
            Element::Int => merge_each(into, from, |a, b| {
                i32::from_ne_bytes(a).wrapping_add(i32::from_ne_bytes(b)).to_ne_bytes()
            }),
            Element::Double => {
                merge_each(into, from, |a, b| (f64::from_ne_bytes(a) + f64::from_ne_bytes(b)).to_ne_bytes())
            }
        })?;
    }
    match (me == hub, me == outlet) {
        (true, true) => sum.copy_from_slice(data),
        (true, false) => transport.send(outlet, INTERNAL_TAG, data)?,
        (false, true) => transport.recv(hub, INTERNAL_TAG, sum)?,
        (false, false) => {}
    }
    if is_in(receivers, me) { broadcast(transport, receivers, outlet, sum) } else { Ok(()) }
}

/// The largest `value` of any task.
pub fn maximum(transport: &mut dyn Transport, everyone: &[Task], value: u64) -> Result<u64, Error> {
    let mut data = value.to_be_bytes();
    combine(transport, everyone, 0, &mut data, &mut [0; 8], |into, from| {
        merge_each::<8>(into, from, Ord::max)
    })?;
    broadcast(transport, everyone, 0, &mut data)?;
    Ok(u64::from_be_bytes(data))
}
