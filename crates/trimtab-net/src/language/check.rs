//! Finds undeclared variables, values that tasks could disagree about, and what a plan may skip.

use foldhash::HashSet;

use super::ast::{
    Aggregate, Alignment, Binding, Buffers, Deed, Expr, ExprKind, Length, Messages, Name, Piece, Range,
    Statement, StatementKind, Stride, Tasks, Tree,
};
use super::source::{Fault, Span, nearest};

/// The most variables in scope at once, which bounds the cost of a look-up.
const MAX_VARIABLES: usize = 2000;

/// Calls `visit` on every part of an expression, except on the variables that it binds itself.
fn walk(expr: &Expr, bound: &mut Vec<Name>, visit: &mut dyn FnMut(&Expr)) {
    if matches!(&expr.kind, ExprKind::Variable(name) if bound.contains(name)) {
        return;
    }
    let mut all = |parts: &[Expr]| parts.iter().for_each(|part| walk(part, bound, visit));
    match &expr.kind {
        ExprKind::Number(_) | ExprKind::Variable(_) => {}
        ExprKind::Negate(inner) | ExprKind::Complement(inner) | ExprKind::Real(inner) => {
            walk(inner, bound, visit)
        }
        ExprKind::Chain(first, rest) => {
            walk(first, bound, visit);
            rest.iter().for_each(|(_, term)| walk(term, bound, visit));
        }
        ExprKind::Call(_, parts) | ExprKind::All(parts) | ExprKind::Any(parts) => all(parts),
        ExprKind::FileData { cell, .. } => all(cell),
        ExprKind::Choice(parts) => all(&parts[..]),
        ExprKind::Compare(_, parts) => all(&parts[..]),
        ExprKind::IsIn { value, ranges, .. } => {
            walk(value, bound, visit);
            walk_ranges(ranges, bound, visit);
        }
    }
    visit(expr);
}

fn walk_ranges(ranges: &[Range], bound: &mut Vec<Name>, visit: &mut dyn FnMut(&Expr)) {
    for range in ranges {
        let outer = bound.len();
        let parts: Vec<&Expr> = match range {
            Range::List(values) => values.iter().collect(),
            Range::Interval(ends) => ends.iter().collect(),
            Range::Progression { first, last } => first.iter().chain([last]).collect(),
            Range::Comprehension { value, generators, filter } => {
                for (name, ranges) in generators {
                    walk_ranges(ranges, bound, visit);
                    bound.push(*name);
                }
                filter.iter().chain([value]).collect()
            }
        };
        parts.into_iter().for_each(|part| walk(part, bound, visit));
        bound.truncate(outer);
    }
}

pub(super) fn walk_tasks(tasks: &Tasks, visit: &mut dyn FnMut(&Expr)) {
    match tasks {
        Tasks::One(task) => walk(task, &mut Vec::new(), visit),
        Tasks::SuchThat(name, condition) => walk(condition, &mut vec![*name], visit),
        Tasks::In(ranges) => walk_ranges(ranges, &mut Vec::new(), visit),
        Tasks::All(_) | Tasks::Others | Tasks::Group(_) => {}
    }
}

/// Whether a description of tasks takes `name` from outside.
pub(super) fn mentions(tasks: &Tasks, name: Name) -> bool {
    let mut found = false;
    walk_tasks(tasks, &mut |part| found |= matches!(part.kind, ExprKind::Variable(used) if used == name));
    found
}

/// Whether an expression takes from outside a variable that `is_wanted`.
pub(super) fn reads(expr: &Expr, is_wanted: impl Fn(Name) -> bool) -> bool {
    let mut found = false;
    let mut visit = |part: &Expr| found |= matches!(part.kind, ExprKind::Variable(name) if is_wanted(name));
    walk(expr, &mut Vec::new(), &mut visit);
    found
}

pub(super) fn ranges_read(ranges: &[Range], name: Name) -> bool {
    let mut found = false;
    let mut visit = |part: &Expr| found |= matches!(part.kind, ExprKind::Variable(used) if used == name);
    walk_ranges(ranges, &mut Vec::new(), &mut visit);
    found
}

/// What is known of a whole program. Statements are named by their offsets.
#[derive(Debug, Default)]
pub(crate) struct Findings {
    /// The `for each` loops whose repetitions all have the same operations.
    pub uniform_loops: HashSet<u32>,
    /// The `if` statements in which some tasks may draw random numbers that others do not.
    pub forks: HashSet<u32>,
    /// A send and its receive may come from different statements, or from different repetitions.
    pub has_loose_ends: bool,
}

/// When and by whom an expression is evaluated.
#[derive(Clone, Copy, PartialEq)]
enum Use {
    /// Ahead of the run, by every task, with one result.
    Agreed,
    /// Ahead of the run, by each task for itself.
    Private,
    /// During the run.
    Live,
}

struct Checker<'a> {
    tree: &'a Tree,
    variables: Vec<Name>,
    groups: Vec<Name>,
    /// Each use so far of a variable that operations depend on.
    shaping: Vec<Name>,
    /// Counts the constructs so far that make one repetition differ from the next.
    varying: u32,
    is_forked: bool,
    findings: Findings,
    fault: Option<Fault>,
    warnings: &'a mut Vec<Fault>,
}

pub(super) fn check(tree: &Tree, warnings: &mut Vec<Fault>) -> Result<Findings, Fault> {
    let (variables, (groups, shaping, findings)) = (vec![Name::NUM_TASKS], Default::default());
    let mut checker = Checker {
        tree,
        variables,
        groups,
        shaping,
        varying: 0,
        is_forked: false,
        findings,
        fault: None,
        warnings,
    };
    for parameter in &tree.parameters {
        checker.expr(&parameter.default, Use::Agreed);
        checker.variables.push(parameter.name);
    }
    tree.sentences.iter().for_each(|sentence| checker.statement(sentence));
    checker.fault.map_or(Ok(checker.findings), Err)
}

impl Checker<'_> {
    fn fail(&mut self, span: Span, message: String, hint: &str) {
        self.fault.get_or_insert_with(|| span.fault(message, hint));
    }

    fn part(&mut self, part: &Expr, usage: Use) {
        match part.kind {
            ExprKind::Variable(name) => self.shaping.push(name),
            ExprKind::Call(function, _) if function.is_random() => self.varying += 1,
            _ => {}
        }
        let text = |name: Name| self.tree.names[name.0 as usize].as_str();
        match part.kind {
            _ if self.fault.is_some() => {}
            ExprKind::Variable(name) if name.is_counter() && usage != Use::Live => {
                self.warnings.push(part.span.fault(
                    format!("`{}` is 0 here, because schedules are worked out before they run", text(name)),
                    "counters have their values in `logs`, `outputs` and `assert`",
                ));
            }
            ExprKind::Variable(name) if !name.is_counter() && !self.variables.contains(&name) => {
                let known = self.variables.iter().map(|&name| text(name)).chain(super::ast::PREDECLARED);
                let hint = match nearest(text(name), known) {
                    _ if name == Name::MY_TASK => "it belongs in the condition of an `if`".to_owned(),
                    _ if self.groups.contains(&name) => format!("write `task group {}`", text(name)),
                    Some(meant) => format!("did you mean `{meant}`?"),
                    None => "declare it with `let`, `for each` or `comes from`".to_owned(),
                };
                self.fail(part.span, format!("`{}` is not declared here", text(name)), &hint);
            }
            ExprKind::Call(function, _) if function.is_random() && usage == Use::Agreed => self.fail(
                part.span,
                "tasks would disagree about this random number".to_owned(),
                "`let t be a random task` gives them all the same one",
            ),
            _ => {}
        }
    }

    fn expr(&mut self, expr: &Expr, usage: Use) {
        walk(expr, &mut Vec::new(), &mut |part| self.part(part, usage));
    }

    /// Checks what no operation depends on.
    fn aside(&mut self, check: impl FnOnce(&mut Self)) {
        let shaping = self.shaping.len();
        check(self);
        self.shaping.truncate(shaping);
    }

    /// Checks what decides how often a task repeats something.
    fn repetitions(&mut self, check: impl FnOnce(&mut Self)) {
        let varying = self.varying;
        check(self);
        self.findings.has_loose_ends |= self.varying != varying;
    }

    /// Checks a description of tasks, and brings its variable into scope.
    fn tasks(&mut self, tasks: &Tasks, span: Span) {
        walk_tasks(tasks, &mut |part| self.part(part, Use::Agreed));
        if let Tasks::Group(name) = tasks
            && !self.groups.contains(name)
        {
            let name = &self.tree.names[name.0 as usize];
            self.fail(
                span,
                format!("there is no task group `{name}`"),
                "declare it with `let NAME be tasks ...`",
            );
        }
        self.variables.extend(tasks.variable());
    }

    fn leaders(&mut self, tasks: &Tasks, span: Span) {
        if matches!(tasks, Tasks::Others) {
            self.fail(
                span,
                "`all other tasks` has no task to leave out here".to_owned(),
                "write `all tasks`",
            );
        }
        self.tasks(tasks, span);
    }

    fn statement(&mut self, statement: &Statement) {
        let (variables, groups, span) = (self.variables.len(), self.groups.len(), statement.span);
        match &statement.kind {
            StatementKind::Block(statements) => statements.iter().for_each(|inner| self.statement(inner)),
            StatementKind::Loop(repetition) => {
                for length in repetition.warmup.iter().chain([&repetition.length]) {
                    match length {
                        Length::Repetitions(count) => self.repetitions(|this| this.expr(count, Use::Private)),
                        Length::Time(_) if self.is_forked => self.fail(
                            span,
                            "a timed loop needs every task, but this one depends on `my task`".to_owned(),
                            "put the `if` inside the loop",
                        ),
                        Length::Time(period) => self.expr(&period.count, Use::Agreed),
                    }
                }
                self.statement(&repetition.body);
            }
            StatementKind::Each { name, ranges, body } => {
                self.repetitions(|this| {
                    walk_ranges(ranges, &mut Vec::new(), &mut |part| this.part(part, Use::Private));
                });
                self.variables.push(*name);
                let (shaping, varying) = (self.shaping.len(), self.varying);
                self.statement(body);
                if self.varying == varying && !self.shaping[shaping..].contains(name) {
                    self.findings.uniform_loops.insert(span.offset);
                }
            }
            StatementKind::Let { bindings, body } => {
                bindings.iter().for_each(|(name, binding)| self.binding(*name, binding, span));
                self.statement(body);
            }
            StatementKind::If { condition, then, otherwise } => {
                self.variables.push(Name::MY_TASK);
                self.expr(condition, Use::Agreed);
                self.variables.pop();
                let (was_forked, varying) = (self.is_forked, self.varying);
                let forks = reads(condition, |name| name == Name::MY_TASK);
                self.is_forked |= forks;
                self.findings.has_loose_ends |= forks;
                [then].into_iter().chain(otherwise).for_each(|branch| self.statement(branch));
                self.is_forked = was_forked;
                if forks && self.varying != varying {
                    self.findings.forks.insert(span.offset);
                }
            }
            StatementKind::Assert { condition, .. } => self.expr(condition, Use::Live),
            StatementKind::Act(act) => {
                self.leaders(&act.0, span);
                self.variables.push(Name::MY_TASK);
                self.deed(&act.1, span);
            }
        }
        self.variables.truncate(variables);
        self.groups.truncate(groups);
    }

    fn binding(&mut self, name: Name, binding: &Binding, span: Span) {
        if self.variables.len() + self.groups.len() >= MAX_VARIABLES {
            return self.fail(span, format!("more than {MAX_VARIABLES} variables are in scope"), "use fewer");
        }
        match binding {
            Binding::Value(value) => self.expr(value, Use::Agreed),
            Binding::RandomTask { low, high, except } => {
                self.varying += 1;
                [low, high, except].into_iter().flatten().for_each(|bound| self.expr(bound, Use::Agreed));
            }
            Binding::Group(tasks) => {
                let variables = self.variables.len();
                self.leaders(tasks, span);
                self.variables.truncate(variables);
                return self.groups.push(name);
            }
        }
        self.variables.push(name);
    }

    fn messages(&mut self, messages: &Messages) {
        let alignment =
            messages.alignment.iter().map(|(Alignment::Multiple(it) | Alignment::PastPage(it))| it);
        let places = messages.offset.iter().chain(alignment).map(|it| &it.count).chain(&messages.buffer);
        self.aside(|this| places.for_each(|value| this.expr(value, Use::Agreed)));
        for value in messages.size.iter().map(|it| &it.count).chain([&messages.count]).chain(&messages.tag) {
            self.expr(value, Use::Agreed);
        }
    }

    fn deed(&mut self, deed: &Deed, span: Span) {
        match deed {
            Deed::Send { sent, targets, received } => {
                self.findings.has_loose_ends |= received.is_none();
                self.tasks(targets, span);
                received.iter().chain([sent]).for_each(|messages| self.messages(messages));
            }
            Deed::Receive { messages, others, .. } => {
                self.findings.has_loose_ends = true;
                self.tasks(others, span);
                self.messages(messages);
            }
            Deed::Multicast { messages, targets } => {
                self.messages(messages);
                self.tasks(targets, span);
            }
            Deed::Reduce { sent, targets, received } => {
                self.messages(sent);
                targets.iter().for_each(|targets| self.tasks(targets, span));
                self.messages(received);
            }
            Deed::Compute(period) | Deed::Sleep(period) => self.expr(&period.count, Use::Private),
            Deed::Assign(processor) => {
                self.varying += 1;
                processor.iter().for_each(|processor| self.expr(processor, Use::Agreed));
            }
            _ => self.aside(|this| this.unplanned_deed(deed)),
        }
    }

    fn unplanned_deed(&mut self, deed: &Deed) {
        match deed {
            Deed::TouchMemory(touch) => {
                let stride = if let Stride::Fixed(stride) = &touch.stride { Some(stride) } else { None };
                let amounts = touch.accesses.iter().chain([&touch.region]).chain(stride);
                amounts.map(|it| &it.count).chain(&touch.times).for_each(|it| self.expr(it, Use::Private));
            }
            Deed::TouchBuffers(Buffers::Numbered(number)) => self.expr(number, Use::Private),
            Deed::Output(pieces) => {
                for piece in pieces {
                    if let Piece::Value(value) = piece {
                        self.expr(value, Use::Live);
                    }
                }
            }
            Deed::Log(items) => {
                for item in items {
                    self.expr(&item.value, Use::Live);
                    for aggregate in &item.aggregates {
                        if let Aggregate::Percentile(rank) = aggregate {
                            self.expr(rank, Use::Live);
                        }
                    }
                }
            }
            _ => {}
        }
    }
}
