//! Loops, bindings, conditionals and descriptions of tasks.

use super::{Parsed, Parser};
use crate::language::ast::{
    Binding, Expr, ExprKind, Length, Loop, Name, Operator, Period, Statement, StatementKind, Tasks,
};

const TIME_UNITS: [(&str, u64); 6] = [
    ("microseconds", 1),
    ("milliseconds", 1_000),
    ("seconds", 1_000_000),
    ("minutes", 60_000_000),
    ("hours", 3_600_000_000),
    ("days", 86_400_000_000),
];

impl Parser<'_> {
    /// Statements joined by `then`.
    pub(super) fn sequence(&mut self) -> Parsed<Statement> {
        Ok(Statement { span: self.span(), kind: StatementKind::Block(self.list("then", Self::statement)?) })
    }

    fn statement(&mut self) -> Parsed<Statement> {
        Ok(Statement { span: self.span(), kind: self.nested(Self::statement_kind)? })
    }

    fn body(&mut self) -> Parsed<Box<Statement>> {
        self.statement().map(Box::new)
    }

    fn statement_kind(&mut self) -> Parsed<StatementKind> {
        match self.word(0) {
            "{" => self.block(),
            "for" if self.eat("for each") => {
                let (name, ranges) = self.generator()?;
                Ok(StatementKind::Each { name, ranges, body: self.body()? })
            }
            "for" => self.repetition(),
            "let" => {
                self.expect("let")?;
                let bindings = self.list("and", Self::binding)?;
                self.expect("while")?;
                Ok(StatementKind::Let { bindings, body: self.body()? })
            }
            "if" => {
                self.expect("if")?;
                let condition = self.condition()?;
                self.expect("then")?;
                let then = self.body()?;
                Ok(StatementKind::If { condition, then, otherwise: self.after("otherwise", Self::body)? })
            }
            "assert" => {
                self.expect("assert that")?;
                let message = self.text()?;
                self.expect("with")?;
                Ok(StatementKind::Assert { message, condition: self.condition()? })
            }
            "task" | "all" => self.act(),
            _ => Err(self.unexpected(
                "a statement",
                "statements start with `task`, `all tasks`, `for`, `let`, `if`, `assert` or `{`",
            )),
        }
    }

    fn block(&mut self) -> Parsed<StatementKind> {
        let open = self.span();
        if self.eat("{ }") {
            return Ok(StatementKind::Block(Vec::new()));
        }
        self.expect("{")?;
        let block = self.sequence()?;
        if !self.eat("}") {
            let hint = format!("join statements with `then`, and close the `{{` of line {}", open.line);
            return Err(self.unexpected("`then` or `}`", &hint));
        }
        Ok(block.kind)
    }

    fn repetition(&mut self) -> Parsed<StatementKind> {
        self.expect("for")?;
        let count = self.expression()?;
        let length = self.length(count)?;
        let warmup = self.after("plus", |parser| {
            let count = parser.expression()?;
            parser.expect("warmup")?;
            parser.length(count)
        })?;
        let synchronizes =
            warmup.is_some() && self.after("and", |it| it.expect("a synchronization"))?.is_some();
        let varying = self.varying;
        let body = self.statement()?;
        let varies = self.varying != varying;
        Ok(StatementKind::Loop(Box::new(Loop { length, warmup, synchronizes, varies, body })))
    }

    fn length(&mut self, count: Expr) -> Parsed<Length> {
        if self.eat("repetitions") {
            return Ok(Length::Repetitions(count));
        }
        let unit_micros = self.eat_one_of(&TIME_UNITS).ok_or_else(|| {
            self.unexpected(
                "`repetitions` or a unit of time",
                "write `for 10 repetitions` or `for 2 seconds`",
            )
        })?;
        Ok(Length::Time(Period { count, unit_micros }))
    }

    pub(super) fn period(&mut self) -> Parsed<Period> {
        self.expect("for")?;
        let count = self.expression()?;
        let unit_micros = self
            .eat_one_of(&TIME_UNITS)
            .ok_or_else(|| self.unexpected("a unit of time", "the units go from `microseconds` to `days`"))?;
        Ok(Period { count, unit_micros })
    }

    fn binding(&mut self) -> Parsed<(Name, Binding)> {
        let name = self.new_name()?;
        self.expect("be")?;
        let binding = match self.word(0) {
            "a" => self.random_task()?,
            "task" | "all" => Binding::Group(self.tasks()?),
            _ => Binding::Value(self.expression()?),
        };
        Ok((name, binding))
    }

    fn random_task(&mut self) -> Parsed<Binding> {
        self.expect("a random task")?;
        self.varying += 1;
        let beside = |bound: Expr, step| {
            let span = bound.span;
            Expr {
                span,
                kind: ExprKind::Chain(Box::new(bound), vec![(Operator::Add, Expr::number(step, span))]),
            }
        };
        let (low, high) = if self.eat("less than") {
            (None, Some(beside(self.expression()?, -1)))
        } else if self.eat("greater than") {
            (Some(beside(self.expression()?, 1)), None)
        } else if self.eat("in") {
            self.interval()?.map(Some).into()
        } else {
            (None, None)
        };
        let phrase = if self.word(0) == "other" { "other than" } else { "but not" };
        Ok(Binding::RandomTask { low, high, except: self.after(phrase, Self::expression)? })
    }

    pub(super) fn tasks(&mut self) -> Parsed<Tasks> {
        if self.eat("all") {
            let others = self.eat("other");
            self.expect("task")?;
            return Ok(match (others, self.at_name()) {
                (true, _) => Tasks::Others,
                (_, true) => Tasks::All(Some(self.new_name()?)),
                _ => Tasks::All(None),
            });
        }
        if !self.eat("task") {
            return Err(
                self.unexpected("some tasks", "write `task 0`, `all tasks` or `tasks t such that ...`")
            );
        }
        Ok(if self.eat("group") {
            Tasks::Group(self.new_name()?)
        } else if self.word(0) == "{" {
            Tasks::In(self.ranges()?)
        } else if self.word(1) == "such" {
            let name = self.new_name()?;
            self.expect("such that")?;
            Tasks::SuchThat(name, self.condition()?)
        } else {
            Tasks::One(self.expression()?)
        })
    }
}
