//! The steps of the statements that send messages.
//!
//! A statement has leaders, and each leader has followers whose description may use the leader's variable.

use std::sync::{Arc, Mutex, PoisonError};

use foldhash::HashMap;

use super::Schedule;
use super::step::{Direction, Element, Home, INTERNAL_TAG, Payload, Reduction, StepKind, Transfer};
use crate::language::ast::{Alignment, Leader, Messages, Name, Tasks};
use crate::language::source::{Fault, Span};
use crate::op::{Group, Task};

/// Messages with no alignment of their own start on a cache line, so that runs can be compared.
const DEFAULT_ALIGNMENT: u64 = 64;
/// With fewer tasks, sharing the pairs of a statement costs more than it saves.
const SHARING_TASKS: u32 = 32;
const MAX_SHARED_PAIRS: usize = 1 << 22;

/// Followers with their leaders, in order.
type Pairs = Arc<[(Task, Task)]>;
/// A statement's place and the variables in its scope.
type Occasion = (u32, Vec<(Name, i64)>);

/// Who follows whom, shared by the plans of a job's tasks. Otherwise each would try every leader.
#[derive(Debug, Default)]
pub(in crate::language) struct Pairings(Mutex<(HashMap<Occasion, Pairs>, usize)>);

impl Pairings {
    fn get(&self, occasion: &Occasion) -> Option<Pairs> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).0.get(occasion).cloned()
    }

    fn insert(&self, occasion: Occasion, pairs: Pairs) {
        let (known, size) = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if *size > MAX_SHARED_PAIRS {
            (*known, *size) = Default::default();
        }
        *size += pairs.len() + 2 * occasion.1.len() + 16;
        known.insert(occasion, pairs);
    }
}

impl Schedule<'_> {
    fn followers_of(&mut self, leaders: &Tasks, leader: Task, followers: &Tasks) -> Result<Group, Fault> {
        self.as_task(leaders, leader, |this| this.members(followers, Some(leader)))
    }

    fn my_followers(&mut self, leaders: &Tasks, followers: &Tasks) -> Result<Group, Fault> {
        let me = self.me();
        if self.includes(leaders, me, None)? {
            self.followers_of(leaders, me, followers)
        } else {
            Ok([].into())
        }
    }

    fn my_leaders(&mut self, leaders: &Tasks, followers: &Tasks, span: Span) -> Result<Vec<Task>, Fault> {
        let (me, scope) = (self.me(), &self.evaluator.scope);
        let is_worth_sharing = self.is_plan
            && scope.tasks >= SHARING_TASKS
            && !matches!(leaders, Tasks::One(_))
            && !matches!(followers, Tasks::All(_) | Tasks::Others);
        if is_worth_sharing && self.groups.is_empty() && scope.mapping.is_identity() {
            let pairs = self.shared_pairs(leaders, followers, span)?;
            let mine =
                pairs[pairs.partition_point(|pair| pair.0 < me)..].iter().take_while(|pair| pair.0 == me);
            return Ok(mine.map(|pair| pair.1).collect());
        }
        let mut mine = Vec::new();
        for &leader in self.members(leaders, None)?.iter() {
            if self.as_task(leaders, leader, |this| this.includes(followers, me, Some(leader)))? {
                mine.push(leader);
            }
        }
        Ok(mine)
    }

    fn shared_pairs(&mut self, leaders: &Tasks, followers: &Tasks, span: Span) -> Result<Pairs, Fault> {
        let occasion = (span.offset, self.evaluator.scope.variables.clone());
        if let Some(pairs) = self.job.pairings.get(&occasion) {
            return Ok(pairs);
        }
        let mut pairs = Vec::new();
        for &leader in self.members(leaders, None)?.iter() {
            pairs.extend(self.followers_of(leaders, leader, followers)?.iter().map(|&it| (it, leader)));
        }
        pairs.sort_unstable();
        let pairs = Pairs::from(pairs);
        self.job.pairings.insert(occasion, pairs.clone());
        Ok(pairs)
    }

    /// The number of messages, and what each is like.
    fn payload(&mut self, messages: &Messages) -> Result<(u64, Payload), Fault> {
        let page = rustix::param::page_size() as u64;
        let (alignment, misalignment) = match &messages.alignment {
            None => (DEFAULT_ALIGNMENT, 0),
            Some(Alignment::Multiple(amount)) => (self.bytes(amount)?.max(1), 0),
            Some(Alignment::PastPage(amount)) => {
                (page, self.signed_bytes(amount)?.rem_euclid(page as i64) as u64)
            }
        };
        let tag = messages.tag.as_ref().map_or(Ok(0), |tag| self.evaluator.integer(tag))?;
        let payload = Payload {
            bytes: messages.size.as_ref().map_or(Ok(0), |size| self.bytes(size))?,
            tag: tag.rem_euclid(INTERNAL_TAG.into()) as u32,
            home: match &messages.buffer {
                _ if messages.is_unique => Home::Unique,
                Some(number) => self.numbered_buffer(number)?,
                None => Home::Recycled,
            },
            touching: messages.touching,
            alignment,
            offset: misalignment + messages.offset.as_ref().map_or(Ok(0), |offset| self.bytes(offset))?,
        };
        Ok((self.count(&messages.count)?, payload))
    }

    /// Evaluates a description of messages with the variables of a leader and a follower.
    fn payload_between(
        &mut self,
        messages: &Messages,
        pair: [(&Tasks, Task); 2],
    ) -> Result<(u64, Payload), Fault> {
        let [(leaders, leader), (followers, follower)] = pair;
        self.as_task(followers, follower, |this| this.as_task(leaders, leader, |this| this.payload(messages)))
    }

    fn transfer(
        &mut self,
        direction: Direction,
        messages: &Messages,
        pair: [(&Tasks, Task); 2],
        span: Span,
    ) -> Result<(), Fault> {
        let (count, payload) = self.payload_between(messages, pair)?;
        let peer = if pair[0].1 == self.me() { pair[1].1 } else { pair[0].1 };
        let peer = self.evaluator.scope.mapping.processor_of(peer);
        let transfer = Transfer { direction, is_async: messages.is_async, peer, payload };
        self.emit_times(span, count, StepKind::Transfer(transfer));
        Ok(())
    }

    /// The language has every task post its receives before its sends.
    pub(super) fn send(
        &mut self,
        sources: &Tasks,
        targets: &Tasks,
        sent: &Messages,
        received: Option<&Messages>,
        span: Span,
    ) -> Result<(), Fault> {
        if let Some(received) = received {
            self.receive(sources, targets, received, Leader::Sender, span)?;
        }
        for &target in self.my_followers(sources, targets)?.iter() {
            self.transfer(Direction::Send, sent, [(sources, self.me()), (targets, target)], span)?;
        }
        Ok(())
    }

    pub(super) fn receive(
        &mut self,
        leaders: &Tasks,
        followers: &Tasks,
        messages: &Messages,
        leader: Leader,
        span: Span,
    ) -> Result<(), Fault> {
        let me = self.me();
        let pairs: Vec<(Task, Task)> = match leader {
            Leader::Sender => self.my_leaders(leaders, followers, span)?.iter().map(|&it| (it, me)).collect(),
            Leader::Receiver => self.my_followers(leaders, followers)?.iter().map(|&it| (me, it)).collect(),
        };
        pairs.into_iter().try_for_each(|(leader, follower)| {
            self.transfer(Direction::Receive, messages, [(leaders, leader), (followers, follower)], span)
        })
    }

    pub(super) fn multicast(
        &mut self,
        sources: &Tasks,
        targets: &Tasks,
        messages: &Messages,
        span: Span,
    ) -> Result<(), Fault> {
        if messages.is_async {
            return self.send(sources, targets, messages, Some(messages), span);
        }
        for &root in self.members(sources, None)?.iter() {
            let group = match targets {
                Tasks::All(_) | Tasks::Others => self.job.everyone.clone(),
                _ => ascending(self.followers_of(sources, root, targets)?.iter().copied().chain([root])),
            };
            if group.len() > 1 && group.binary_search(&self.me()).is_ok() {
                let (count, payload) = self.as_task(sources, root, |this| this.payload(messages))?;
                let root = self.evaluator.scope.mapping.processor_of(root);
                self.emit_times(
                    span,
                    count,
                    StepKind::Multicast { root, group: self.processors(group), payload },
                );
            }
        }
        Ok(())
    }

    pub(super) fn reduce(
        &mut self,
        sources: &Tasks,
        targets: Option<&Tasks>,
        sent: &Messages,
        received: &Messages,
        span: Span,
    ) -> Result<(), Fault> {
        let (me, senders) = (self.me(), self.members(sources, None)?);
        let Some(&first) = senders.first() else { return Ok(()) };
        let receivers = match targets {
            None => senders.clone(),
            Some(Tasks::All(_)) => self.job.everyone.clone(),
            Some(targets) => {
                let each = senders.iter().map(|&sender| self.followers_of(sources, sender, targets));
                ascending(each.collect::<Result<Vec<_>, _>>()?.iter().flat_map(|group| group.iter().copied()))
            }
        };
        if receivers.is_empty()
            || [&senders, &receivers].iter().all(|group| group.binary_search(&me).is_err())
        {
            return Ok(());
        }
        // The first sender's view of the length holds for all, since they must agree.
        let pair = [(sources, first), (targets.unwrap_or(sources), me)];
        let (count, sent) = self.payload_between(sent, pair)?;
        let (received_count, received) = self.payload_between(received, pair)?;
        if (count, sent.bytes) != (received_count, received.bytes) {
            return Err(
                span.fault("the result differs in length or type from what is reduced", "make them alike")
            );
        }
        let element = if sent.bytes == 8 { Element::Double } else { Element::Int };
        let bytes = count.saturating_mul(sent.bytes);
        let reduction = Reduction {
            senders: self.processors(senders),
            receivers: self.processors(receivers),
            element,
            sent: Payload { bytes, ..sent },
            received: Payload { bytes, ..received },
        };
        self.emit(span, StepKind::Reduce(Box::new(reduction)));
        Ok(())
    }
}

fn ascending(tasks: impl Iterator<Item = Task>) -> Group {
    let mut tasks: Vec<Task> = tasks.collect();
    tasks.sort_unstable();
    tasks.dedup();
    tasks.into()
}
