//! The steps of the statements that send messages.
//!
//! A statement has leaders, and each leader has followers whose description may use the leader's variable.

use super::Schedule;
use super::members::ascending;
use super::step::{Direction, Element, Home, INTERNAL_TAG, Payload, Reduction, StepKind, Transfer};
use crate::language::ast::{Alignment, Leader, Messages, Name, Tasks};
use crate::language::check::mentions;
use crate::language::source::{Fault, Span};
use crate::op::Task;

/// Messages with no alignment of their own start on a cache line, so that runs can be compared.
const DEFAULT_ALIGNMENT: u64 = 64;

impl Schedule<'_> {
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
            is_counted: messages.is_counted,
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
            Leader::Sender => self.my_leaders(leaders, followers)?.iter().map(|&it| (it, me)).collect(),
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
        let me = self.me();
        let own = self.includes(sources, me, None)?.then_some(me);
        for &root in ascending(self.my_leaders(sources, targets)?.into_iter().chain(own)).iter() {
            let group = match targets {
                Tasks::All(_) | Tasks::Others => self.job.everyone.clone(),
                _ => ascending(self.followers_of(sources, root, targets)?.iter().copied().chain([root])),
            };
            if group.len() > 1 {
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
        let differ_by_sender = |targets: &Tasks| {
            matches!(targets, Tasks::Others)
                || sources.variable().into_iter().chain([Name::MY_TASK]).any(|name| mentions(targets, name))
        };
        let receivers = match targets {
            None => senders.clone(),
            Some(Tasks::Others) if senders.len() > 1 => self.job.everyone.clone(),
            Some(targets) if !differ_by_sender(targets) => self.members(targets, None)?,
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
