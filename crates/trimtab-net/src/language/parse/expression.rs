//! Arithmetic, conditions and ranges.
//!
//! Both kinds of expression share one grammar, since a parenthesis may open either. Each use checks the kind.

use super::{Parsed, Parser};
use crate::language::ast::{Expr, ExprKind, Name, Operator, Range, Relation};
use crate::language::functions::Function;
use crate::language::lex::Token;

const ADDITIVE: [(&str, Operator); 4] =
    [("+", Operator::Add), ("-", Operator::Subtract), ("|", Operator::Or), ("xor", Operator::Xor)];
const MULTIPLICATIVE: [(&str, Operator); 6] = [
    ("*", Operator::Multiply),
    ("/", Operator::Divide),
    ("mod", Operator::Modulo),
    ("<<", Operator::ShiftLeft),
    (">>", Operator::ShiftRight),
    ("&", Operator::And),
];
const RELATIONS: [(&str, Relation); 7] = [
    ("=", Relation::Equal),
    ("<>", Relation::Unequal),
    ("<", Relation::Less),
    (">", Relation::Greater),
    ("<=", Relation::AtMost),
    (">=", Relation::AtLeast),
    ("divides", Relation::Divides),
];
const PARITIES: [(&str, Relation); 2] = [("is even", Relation::Divides), ("is odd", Relation::DoesNotDivide)];

fn numeric(expr: Expr) -> Parsed<Expr> {
    if expr.is_condition() {
        return Err(expr
            .span
            .fault("expected a number, found a condition", "write `1 if CONDITION otherwise 0`"));
    }
    Ok(expr)
}

fn logical(expr: Expr) -> Parsed<Expr> {
    if !expr.is_condition() {
        return Err(expr.span.fault("expected a condition, found a number", "compare it, as in `x <> 0`"));
    }
    Ok(expr)
}

impl Parser<'_> {
    pub(super) fn expression(&mut self) -> Parsed<Expr> {
        numeric(self.nested(Self::choice)?)
    }

    pub(super) fn condition(&mut self) -> Parsed<Expr> {
        logical(self.nested(Self::disjunction)?)
    }

    fn disjunction(&mut self) -> Parsed<Expr> {
        self.junction("\\/", ExprKind::Any, |parser| parser.junction("/\\", ExprKind::All, Self::comparison))
    }

    fn junction(
        &mut self,
        mark: &str,
        kind: fn(Vec<Expr>) -> ExprKind,
        term: fn(&mut Self) -> Parsed<Expr>,
    ) -> Parsed<Expr> {
        let span = self.span();
        match <[Expr; 1]>::try_from(self.list(mark, term)?) {
            Ok([only]) => Ok(only),
            Err(terms) => {
                Ok(Expr { span, kind: kind(terms.into_iter().map(logical).collect::<Parsed<_>>()?) })
            }
        }
    }

    fn comparison(&mut self) -> Parsed<Expr> {
        let (span, left) = (self.span(), self.choice()?);
        let kind = if let Some(relation) = self.eat_one_of(&RELATIONS) {
            ExprKind::Compare(relation, Box::new([numeric(left)?, self.expression()?]))
        } else if let Some(relation) = self.eat_one_of(&PARITIES) {
            ExprKind::Compare(relation, Box::new([Expr::number(2, span), numeric(left)?]))
        } else if let Some(negated) = self.eat_one_of(&[("is in", false), ("is not in", true)]) {
            let ranges =
                if self.word(0) == "[" { vec![Range::Interval(self.interval()?)] } else { self.ranges()? };
            ExprKind::IsIn { value: Box::new(numeric(left)?), ranges, negated }
        } else {
            return Ok(left);
        };
        Ok(Expr { span, kind })
    }

    fn choice(&mut self) -> Parsed<Expr> {
        let value = self.chain(&ADDITIVE, |parser| parser.chain(&MULTIPLICATIVE, Self::unary))?;
        let before = self.next;
        let Some(condition) = self.after("if", Self::condition)? else { return Ok(value) };
        if self.word(0) == "then" {
            // Full stops are optional, so this `if` opens the next statement.
            self.next = before;
            return Ok(value);
        }
        self.expect("otherwise")?;
        let span = value.span;
        Ok(Expr { span, kind: ExprKind::Choice(Box::new([condition, numeric(value)?, self.expression()?])) })
    }

    fn chain(&mut self, operators: &[(&str, Operator)], term: fn(&mut Self) -> Parsed<Expr>) -> Parsed<Expr> {
        let (first, mut rest) = (term(self)?, Vec::new());
        // A star that ends a mesh's dimension makes it wrap around.
        while !(self.word(0) == "*" && matches!(self.word(1), "," | ")"))
            && let Some(operator) = self.eat_one_of(operators)
        {
            rest.push((operator, numeric(term(self)?)?));
        }
        if rest.is_empty() {
            return Ok(first);
        }
        Ok(Expr { span: first.span, kind: ExprKind::Chain(Box::new(numeric(first)?), rest) })
    }

    fn unary(&mut self) -> Parsed<Expr> {
        let span = self.span();
        let operand = |parser: &mut Self| numeric(parser.nested(Self::unary)?);
        let kind = if self.eat("+") {
            return operand(self);
        } else if self.eat("-") {
            ExprKind::Negate(Box::new(operand(self)?))
        } else if self.eat("not") {
            ExprKind::Complement(Box::new(operand(self)?))
        } else {
            let base = self.primary()?;
            let Some(exponent) = self.after("**", operand)? else { return Ok(base) };
            ExprKind::Chain(Box::new(numeric(base)?), vec![(Operator::Power, exponent)])
        };
        Ok(Expr { span, kind })
    }

    fn primary(&mut self) -> Parsed<Expr> {
        let span = self.span();
        let kind = if self.word(0) == "(" {
            return self.parenthesised(|parser| parser.nested(Self::disjunction));
        } else if self.eat("real") {
            ExprKind::Real(Box::new(self.parenthesised(Self::expression)?))
        } else if self.eat("my task") {
            ExprKind::Variable(Name::MY_TASK)
        } else if let Some(function) = Function::named(self.word(0)) {
            self.next += 1;
            self.parenthesised(|parser| parser.call(function))?
        } else {
            let kind = match self.peek(0).clone() {
                Token::Number(value) => ExprKind::Number(value),
                Token::Name(name) => ExprKind::Variable(self.intern(&name)),
                _ => {
                    return Err(self.unexpected("a number or a variable", "reserved words are not variables"));
                }
            };
            self.next += 1;
            kind
        };
        Ok(Expr { span, kind })
    }

    fn parenthesised<T>(&mut self, inner: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        self.expect("(")?;
        let inner = inner(self)?;
        self.expect(")")?;
        Ok(inner)
    }

    fn call(&mut self, function: Function) -> Parsed<ExprKind> {
        let span = self.span();
        self.varying += u32::from(function.is_random());
        let arguments = match function {
            Function::FileData => return self.file_data(),
            Function::MeshNeighbor | Function::MeshCoordinate | Function::MeshDistance => {
                self.mesh(function)?
            }
            _ => self.list(",", Self::expression)?,
        };
        let (least, most) = function.arity();
        if !(least..=most).contains(&arguments.len()) {
            let hint = if least == most {
                format!("it takes {least}")
            } else {
                format!("it takes {least} to {most}")
            };
            return Err(span.fault("this function has the wrong number of arguments", hint));
        }
        Ok(ExprKind::Call(function, arguments))
    }

    /// Gives three lengths, three flags that say which wrap around, the task, and the remaining arguments.
    fn mesh(&mut self, function: Function) -> Parsed<Vec<Expr>> {
        let span = self.span();
        let three = |mut values: Vec<Expr>, filler| {
            if values.len() > 3 {
                return Err(span.fault("a mesh has at most three dimensions", "remove the others"));
            }
            values.resize(3, Expr::number(filler, span));
            Ok(values)
        };
        let dimension =
            |parser: &mut Self| Ok((parser.expression()?, Expr::number(parser.eat("*").into(), span)));
        let (lengths, wraps) = self.parenthesised(|parser| parser.list(",", dimension))?.into_iter().unzip();
        let mut arguments = three(lengths, 1)?;
        arguments.extend(three(wraps, 0)?);
        self.expect(",")?;
        arguments.push(self.expression()?);
        self.expect(",")?;
        if function == Function::MeshNeighbor {
            arguments.extend(three(self.parenthesised(|parser| parser.list(",", Self::expression))?, 0)?);
        } else {
            arguments.push(self.expression()?);
        }
        Ok(arguments)
    }

    fn file_data(&mut self) -> Parsed<ExprKind> {
        let (path, mut cell, mut separators) = (self.text()?, Vec::new(), Vec::new());
        while cell.len() < 2 && self.eat(",") {
            cell.push(self.expression()?);
        }
        while separators.len() < 2 && self.eat(",") {
            separators.push(self.text()?);
        }
        Ok(ExprKind::FileData { path, cell, separators })
    }

    pub(super) fn interval(&mut self) -> Parsed<[Expr; 2]> {
        self.expect("[")?;
        let low = self.expression()?;
        self.expect(",")?;
        let high = self.expression()?;
        self.expect("]")?;
        Ok([low, high])
    }

    pub(super) fn ranges(&mut self) -> Parsed<Vec<Range>> {
        let mut ranges = vec![self.nested(Self::range)?];
        while self.word(1) == "{" && self.eat(",") {
            ranges.push(self.nested(Self::range)?);
        }
        Ok(ranges)
    }

    fn range(&mut self) -> Parsed<Range> {
        self.expect("{")?;
        let value = self.expression()?;
        let range = if self.word(0) == "for" { self.comprehension(value)? } else { self.enumeration(value)? };
        self.expect("}")?;
        Ok(range)
    }

    fn enumeration(&mut self, value: Expr) -> Parsed<Range> {
        let mut first = vec![value];
        while self.eat(",") {
            if self.eat("...") {
                self.expect(",")?;
                return Ok(Range::Progression { first, last: self.expression()? });
            }
            first.push(self.expression()?);
        }
        Ok(Range::List(first))
    }

    fn comprehension(&mut self, value: Expr) -> Parsed<Range> {
        let mut generators = Vec::new();
        while self.word(0) == "for" {
            self.deepen()?;
            self.expect("for each")?;
            generators.push(self.generator()?);
        }
        Ok(Range::Comprehension { value, generators, filter: self.after("where", Self::condition)? })
    }

    pub(super) fn generator(&mut self) -> Parsed<(Name, Vec<Range>)> {
        let name = self.new_name()?;
        self.expect("in")?;
        Ok((name, self.ranges()?))
    }
}
