//! The verbs, and the statements that do not communicate.

use super::message::BLOCKING;
use super::{Parsed, Parser, no_backend};
use crate::language::ast::{
    Aggregate, Buffers, CounterChange, Deed, Expr, LogItem, MemoryTouch, Piece, StatementKind, Stride, Tasks,
};

use crate::language::functions::Function;
use crate::language::lex::Token;

const COUNTER_CHANGES: [(&str, CounterChange); 3] =
    [("reset", CounterChange::Reset), ("store", CounterChange::Store), ("restore", CounterChange::Restore)];

impl Parser<'_> {
    pub(super) fn act(&mut self) -> Parsed<StatementKind> {
        let tasks = self.tasks()?;
        let blocking = self.eat_one_of(&BLOCKING);
        let is_async = blocking.unwrap_or(false);
        let deed = if self.eat("receive") {
            return Ok(StatementKind::Act(Box::new(self.receive(tasks, is_async)?)));
        } else if self.eat("send") {
            self.send(is_async)?
        } else if self.eat("multicast") {
            self.multicast(is_async)?
        } else if blocking.is_some() {
            return Err(
                self.unexpected("`sends`, `receives` or `multicasts`", "only these can be asynchronous")
            );
        } else {
            self.deed(&tasks)?
        };
        Ok(StatementKind::Act(Box::new((tasks, deed))))
    }

    fn deed(&mut self, tasks: &Tasks) -> Parsed<Deed> {
        let span = self.span();
        Ok(if self.eat("reduce") {
            self.reduce()?
        } else if self.eat("await") {
            self.expect("completion")?;
            Deed::Await
        } else if self.eat("synchronize") {
            Deed::Synchronize
        } else if self.eat("compute aggregates") {
            Deed::ComputeAggregates
        } else if self.eat("compute") {
            Deed::Compute(self.period()?)
        } else if self.eat("sleep") {
            Deed::Sleep(self.period()?)
        } else if self.eat("touch") {
            self.touch()?
        } else if self.eat("output") {
            Deed::Output(self.list("and", Self::piece)?)
        } else if self.eat("log") {
            Deed::Log(self.list("and", Self::log_item)?)
        } else if let Some(change) = self.eat_one_of(&COUNTER_CHANGES) {
            self.expect(if self.word(0) == "all" { "all counters" } else { "its counters" })?;
            Deed::Counters(change)
        } else if self.eat("is") {
            self.expect("assigned to")?;
            self.varying += 1;
            let processor = self.after("processor", Self::expression)?;
            if processor.is_none() {
                self.expect("a random processor")?;
            }
            Deed::Assign(processor)
        } else if self.eat("backend") {
            self.expect("execute")?;
            let is_blank = |piece: &Piece| matches!(piece, Piece::Text(text) if text.trim().is_empty());
            if !self.list("and", Self::piece)?.iter().all(is_blank) {
                return Err(no_backend(span, "backend executes"));
            }
            Deed::Nothing
        } else {
            // In `all tasks snd a message`, the misspelt verb was taken for a variable.
            if matches!(tasks, Tasks::All(Some(_))) && !self.at_name() {
                self.next -= 1;
            }
            return Err(self.unexpected("a verb", "tasks can `send`, `receive`, `log`, `output` and so on"));
        })
    }

    fn touch(&mut self) -> Parsed<Deed> {
        let buffers = match self.word(0) {
            "all" => self.expect("all message buffer").map(|()| Buffers::All),
            "the" => self.expect("the current message buffer").map(|()| Buffers::Current),
            "message" => {
                self.expect("message buffer").and_then(|()| self.expression()).map(Buffers::Numbered)
            }
            _ => return self.touch_memory().map(Deed::TouchMemory),
        };
        buffers.map(Deed::TouchBuffers)
    }

    fn touch_memory(&mut self) -> Parsed<MemoryTouch> {
        let mut accesses = None;
        if !self.eat("a") {
            accesses = Some(self.amount()?);
            self.expect("of a")?;
        }
        let region = self.size()?;
        self.expect("memory region")?;
        let mut times = None;
        if self.at_expression() {
            times = Some(self.expression()?);
            self.expect("times")?;
        }
        let stride = if self.eat("with random stride") {
            Stride::Random
        } else {
            self.after("with stride", Self::amount)?.map_or(Stride::Next, Stride::Fixed)
        };
        Ok(MemoryTouch { accesses, region, times, stride })
    }

    fn at_expression(&self) -> bool {
        matches!(self.peek(0), Token::Name(_) | Token::Number(_))
            || matches!(self.word(0), "(" | "+" | "-" | "not" | "real" | "my")
            || Function::named(self.word(0)).is_some()
    }

    fn piece(&mut self) -> Parsed<Piece> {
        if self.at_text() || self.word(0) == "the" {
            self.label()
        } else {
            self.expression().map(Piece::Value)
        }
    }

    fn label(&mut self) -> Parsed<Piece> {
        if self.word(0) != "the" {
            return self.text().map(Piece::Text);
        }
        self.expect("the value of")?;
        self.text().map(Piece::ValueOf)
    }

    fn log_item(&mut self) -> Parsed<LogItem> {
        let (aggregates, value) = if self.eat("a") {
            self.expect("histogram of")?;
            self.eat("the");
            (vec![Aggregate::Histogram], self.expression()?)
        } else if self.eat("the") {
            self.aggregates()?
        } else {
            self.eat("each");
            (vec![Aggregate::Each], self.expression()?)
        };
        self.expect("as")?;
        let first_column = self.tree.log_columns;
        self.tree.log_columns += aggregates.len() as u32;
        Ok(LogItem { first_column, aggregates, value, heading: self.label()? })
    }

    fn aggregates(&mut self) -> Parsed<(Vec<Aggregate>, Expr)> {
        let mut aggregates = Vec::new();
        loop {
            let aggregate = match self.named_aggregate() {
                Some(aggregate) => aggregate,
                None => {
                    let before = self.next;
                    let value = self.expression()?;
                    if self.word(0) == "of" {
                        self.next = before;
                        return Err(
                            self.unexpected("an aggregate", "try `mean`, `median`, `sum` or `maximum`")
                        );
                    } else if aggregates.is_empty() && self.word(0) != "percentile" {
                        return Ok((vec![Aggregate::Only], value));
                    }
                    self.expect("percentile")?;
                    Aggregate::Percentile(value)
                }
            };
            aggregates.push(aggregate);
            if !self.eat("and the") && !self.eat("and") {
                let _ = self.eat("of the") || self.eat("of");
                return Ok((aggregates, self.expression()?));
            }
        }
    }

    fn named_aggregate(&mut self) -> Option<Aggregate> {
        let names = [
            ("mean", Aggregate::Mean),
            ("arithmetic mean", Aggregate::Mean),
            ("harmonic mean", Aggregate::HarmonicMean),
            ("geometric mean", Aggregate::GeometricMean),
            ("median absolute deviation", Aggregate::MedianAbsoluteDeviation),
            ("median", Aggregate::Median),
            ("standard deviation", Aggregate::StandardDeviation),
            ("variance", Aggregate::Variance),
            ("sum", Aggregate::Sum),
            ("minimum", Aggregate::Minimum),
            ("maximum", Aggregate::Maximum),
            ("final", Aggregate::Final),
        ];
        names.into_iter().find(|(name, _)| self.eat(name)).map(|(_, aggregate)| aggregate)
    }
}
