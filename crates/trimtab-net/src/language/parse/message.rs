//! Statements that communicate, and the attributes of their messages.

use super::{Parsed, Parser};
use crate::language::ast::{Alignment, Amount, Deed, Expr, Leader, Messages, Tasks, Touching};
use crate::language::check::mentions;
use crate::language::lex::Token;

const DATA_TYPES: [(&str, i64); 6] =
    [("byte", 8), ("halfword", 16), ("word", 32), ("integer", 32), ("doubleword", 64), ("quadword", 128)];
const MULTIPLIERS: [(&str, i64); 4] =
    [("bits", 1), ("kilobyte", 8 << 10), ("megabyte", 8 << 20), ("gigabyte", 8 << 30)];
const TOUCHING: [(&str, Touching); 4] = [
    ("with data touching", Touching::Touch),
    ("with verification", Touching::Verify),
    ("without data touching", Touching::None),
    ("without verification", Touching::None),
];
pub(super) const BLOCKING: [(&str, bool); 2] = [("asynchronously", true), ("synchronously", false)];

/// What a description counts.
#[derive(Clone, Copy, PartialEq)]
enum Noun {
    Message,
    /// The integers or doublewords of a reduction.
    Element,
}

/// FNV-1a, so that every task and every run gives a string the same tag.
fn hash(text: &str) -> i64 {
    text.bytes().fold(0x811c_9dc5_u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193)).into()
}

impl Parser<'_> {
    pub(super) fn send(&mut self, is_async: bool) -> Parsed<Deed> {
        let sent = self.messages(is_async, Noun::Message, "from")?;
        self.expect("to")?;
        let is_unsuspecting = self.eat("unsuspecting");
        let targets = self.tasks()?;
        let (span, mut received) = (self.span(), sent.clone());
        if self.eat("who") {
            self.expect("receive it")?;
            received.is_async = self.eat_one_of(&BLOCKING).unwrap_or(is_async);
            if self.eat("as") {
                self.eat("a");
                self.shape(&mut received, Noun::Message)?;
                received.size.clone_from(&sent.size);
            }
            self.attributes(&mut received, "into")?;
            if received.touching == Touching::Verify && sent.touching != Touching::Verify {
                return Err(
                    span.fault("there is nothing to verify", "send the message `with verification` too")
                );
            }
        }
        Ok(Deed::Send { sent, targets, received: (!is_unsuspecting).then_some(received) })
    }

    /// Either side may use the other's variable. The side that declares it leads.
    pub(super) fn receive(&mut self, receivers: Tasks, is_async: bool) -> Parsed<(Tasks, Deed)> {
        let messages = self.messages(is_async, Noun::Message, "into")?;
        self.expect("from")?;
        let (span, senders) = (self.span(), self.tasks()?);
        let depends = |user: &Tasks, owner: &Tasks| {
            matches!(user, Tasks::Others) || owner.variable().is_some_and(|name| mentions(user, name))
        };
        match (depends(&senders, &receivers), depends(&receivers, &senders)) {
            (true, true) => Err(span.fault(
                "the senders and the receivers are described in terms of each other",
                "let only one side use the other's variable",
            )),
            (true, false) => {
                Ok((receivers, Deed::Receive { messages, others: senders, leader: Leader::Receiver }))
            }
            (false, _) => {
                Ok((senders, Deed::Receive { messages, others: receivers, leader: Leader::Sender }))
            }
        }
    }

    pub(super) fn multicast(&mut self, is_async: bool) -> Parsed<Deed> {
        let messages = Messages { is_counted: false, ..self.messages(is_async, Noun::Message, "from")? };
        self.expect("to")?;
        Ok(Deed::Multicast { messages, targets: self.tasks()? })
    }

    pub(super) fn reduce(&mut self) -> Parsed<Deed> {
        let (span, sent) = (self.span(), self.messages(false, Noun::Element, "from")?);
        let (mut targets, mut received) = (None, sent.clone());
        if self.eat("to") {
            if matches!(self.word(0), "task" | "all") {
                targets = Some(self.tasks()?);
                if self.eat("who") {
                    self.expect("receive the result")?;
                    if self.eat("as") {
                        received.count = self.count()?;
                        self.shape(&mut received, Noun::Element)?;
                    }
                    self.attributes(&mut received, "into")?;
                }
            } else {
                received = self.messages(false, Noun::Element, "from")?;
            }
        }
        if sent.touching == Touching::Verify || received.touching == Touching::Verify {
            return Err(span.fault("a reduction cannot be verified", "use `with data touching`"));
        }
        Ok(Deed::Reduce { sent, targets, received })
    }

    fn count(&mut self) -> Parsed<Expr> {
        let span = self.span();
        if self.eat("a") { Ok(Expr::number(1, span)) } else { self.expression() }
    }

    fn messages(&mut self, is_async: bool, noun: Noun, preposition: &str) -> Parsed<Messages> {
        let mut messages = Messages {
            count: self.count()?,
            size: None,
            is_async,
            is_unique: false,
            is_counted: noun == Noun::Message,
            alignment: None,
            touching: Touching::None,
            tag: None,
            offset: None,
            buffer: None,
        };
        self.shape(&mut messages, noun)?;
        self.attributes(&mut messages, preposition)?;
        Ok(messages)
    }

    /// What stands between the count and the noun, and the noun itself.
    fn shape(&mut self, messages: &mut Messages, noun: Noun) -> Parsed<()> {
        let uniqueness = self.eat_one_of(&[("unique", true), ("nonunique", false)]);
        messages.is_unique = uniqueness.unwrap_or(messages.is_unique);
        let (mut has_size, mut has_alignment) = (noun == Noun::Element, false);
        loop {
            let span = self.span();
            let is_alignment = matches!(self.word(1), "aligned" | "misaligned");
            if noun == Noun::Message && self.eat("message") {
                return Ok(());
            } else if noun == Noun::Element
                && matches!(self.word(0), "integer" | "doubleword")
                && !is_alignment
            {
                messages.size = Some(self.size()?);
                return Ok(());
            }
            let starts_amount = matches!(self.peek(0), Token::Number(_)) || self.at_name();
            let ends_phrase = matches!(self.word(1), "to" | "from" | "with" | "using" | "into");
            if has_alignment
                || (starts_amount && ends_phrase)
                || matches!(self.word(0), "to" | "from" | "with")
            {
                let wanted = if noun == Noun::Message { "`message`" } else { "`integers` or `doublewords`" };
                return Err(
                    self.unexpected(wanted, "write `a 4 kilobyte page aligned message` or `3 integers`")
                );
            }
            if self.eat("unaligned") {
                (messages.alignment, has_alignment) = (None, true);
                continue;
            }
            let amount = self.size()?;
            if self.eat("aligned") {
                (messages.alignment, has_alignment) = (Some(Alignment::Multiple(amount)), true);
            } else if self.eat("misaligned") {
                (messages.alignment, has_alignment) = (Some(Alignment::PastPage(amount)), true);
            } else if !has_size {
                (messages.size, has_size) = (Some(amount), true);
            } else if noun == Noun::Element {
                return Err(span.fault("this cannot be reduced", "reduce `integers` or `doublewords`"));
            } else {
                return Err(span.fault("the message has a size already", "did you leave out `aligned`?"));
            }
        }
    }

    fn attributes(&mut self, messages: &mut Messages, preposition: &str) -> Parsed<()> {
        messages.touching = self.eat_one_of(&TOUCHING).unwrap_or(messages.touching);
        if self.eat("using") {
            self.expect("tag")?;
            let span = self.span();
            let tag =
                if self.at_text() { Expr::number(hash(&self.text()?), span) } else { self.expression()? };
            messages.tag = Some(tag);
        }
        if !self.eat(preposition) {
            return Ok(());
        }
        messages.offset = None;
        if !matches!(self.word(0), "the" | "buffer") {
            messages.offset = Some(self.amount()?);
            self.expect("into")?;
        }
        messages.buffer = self.after("buffer", Self::expression)?;
        if messages.buffer.is_none() {
            self.expect("the default buffer")?;
        }
        Ok(())
    }

    fn data_type(&mut self) -> Option<i64> {
        self.eat_one_of(&DATA_TYPES)
            .or_else(|| self.eat("page").then(|| rustix::param::page_size() as i64 * 8))
    }

    /// An amount, or a data type that stands for one of its kind.
    pub(super) fn size(&mut self) -> Parsed<Amount> {
        let span = self.span();
        let Some(unit_bits) = self.data_type() else { return self.amount() };
        self.eat("sized");
        Ok(Amount { count: Expr::number(1, span), unit_bits })
    }

    pub(super) fn amount(&mut self) -> Parsed<Amount> {
        let count = self.expression()?;
        let unit_bits = self.data_type().or_else(|| self.eat_one_of(&MULTIPLIERS)).ok_or_else(|| {
            self.unexpected("a unit of size", "write a count and then a size, as in `3 64 byte messages`")
        })?;
        Ok(Amount { count, unit_bits })
    }
}
