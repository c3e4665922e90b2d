//! The syntax tree.

use super::functions::Function;
use super::source::Span;

/// A variable's name, as an index into [`Tree::names`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Name(pub u32);

/// The variables that need no declaration. They open [`Tree::names`].
pub(crate) const PREDECLARED: [&str; 10] = [
    "elapsed_usecs",
    "bytes_sent",
    "bytes_received",
    "total_bytes",
    "msgs_sent",
    "msgs_received",
    "total_msgs",
    "bit_errors",
    "num_tasks",
    "my task",
];

/// The values of the counters, in the order of [`PREDECLARED`].
pub(crate) type CounterValues = [f64; 8];

impl Name {
    pub const NUM_TASKS: Name = Name(8);
    pub const MY_TASK: Name = Name(9);

    pub fn is_counter(self) -> bool {
        self.0 < Name::NUM_TASKS.0
    }
}

#[derive(Debug, Default)]
pub(crate) struct Tree {
    pub names: Vec<String>,
    pub parameters: Vec<Parameter>,
    /// Each has its own table in the log.
    pub sentences: Vec<Statement>,
    pub log_columns: u32,
}

#[derive(Debug)]
pub(crate) struct Parameter {
    pub name: Name,
    pub description: String,
    pub long: String,
    pub short: String,
    pub default: Expr,
}

#[derive(Clone, Debug)]
pub(crate) struct Expr {
    pub span: Span,
    pub kind: ExprKind,
}

#[derive(Clone, Debug)]
pub(crate) enum ExprKind {
    Number(i64),
    Variable(Name),
    Negate(Box<Expr>),
    Complement(Box<Expr>),
    Real(Box<Expr>),
    /// Operators applied from left to right. A long sum is thus no deep tree.
    Chain(Box<Expr>, Vec<(Operator, Expr)>),
    Call(Function, Vec<Expr>),
    FileData {
        path: String,
        cell: Vec<Expr>,
        separators: Vec<String>,
    },
    /// The condition, then the value if it holds and the value if not.
    Choice(Box<[Expr; 3]>),
    Compare(Relation, Box<[Expr; 2]>),
    IsIn {
        value: Box<Expr>,
        ranges: Vec<Range>,
        negated: bool,
    },
    All(Vec<Expr>),
    Any(Vec<Expr>),
}

impl Expr {
    pub fn number(value: i64, span: Span) -> Expr {
        Expr { span, kind: ExprKind::Number(value) }
    }

    pub fn is_condition(&self) -> bool {
        matches!(
            self.kind,
            ExprKind::Compare(..) | ExprKind::IsIn { .. } | ExprKind::All(_) | ExprKind::Any(_)
        )
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Modulo,
    Power,
    ShiftLeft,
    ShiftRight,
    And,
    Or,
    Xor,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Relation {
    Equal,
    Unequal,
    Less,
    Greater,
    AtMost,
    AtLeast,
    Divides,
    DoesNotDivide,
}

#[derive(Clone, Debug)]
pub(crate) enum Range {
    List(Vec<Expr>),
    Progression {
        first: Vec<Expr>,
        last: Expr,
    },
    /// `[low, high]`, which only `is in` takes.
    Interval([Expr; 2]),
    Comprehension {
        value: Expr,
        generators: Vec<(Name, Vec<Range>)>,
        filter: Option<Expr>,
    },
}

#[derive(Clone, Debug)]
pub(crate) enum Tasks {
    All(Option<Name>),
    Others,
    One(Expr),
    SuchThat(Name, Expr),
    Group(Name),
    In(Vec<Range>),
}

impl Tasks {
    /// The variable that holds each task's number.
    pub fn variable(&self) -> Option<Name> {
        match *self {
            Tasks::All(name) => name,
            Tasks::SuchThat(name, _) | Tasks::Group(name) => Some(name),
            Tasks::Others | Tasks::One(_) | Tasks::In(_) => None,
        }
    }
}

/// A size, which is rounded up to whole bytes.
#[derive(Clone, Debug)]
pub(crate) struct Amount {
    pub count: Expr,
    pub unit_bits: i64,
}

#[derive(Clone, Debug)]
pub(crate) struct Period {
    pub count: Expr,
    pub unit_micros: u64,
}

#[derive(Clone, Debug)]
pub(crate) enum Alignment {
    Multiple(Amount),
    PastPage(Amount),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Touching {
    None,
    Touch,
    Verify,
}

/// One side's description of some messages.
#[derive(Clone, Debug)]
pub(crate) struct Messages {
    pub count: Expr,
    pub size: Option<Amount>,
    pub is_async: bool,
    pub is_unique: bool,
    /// Whether the counters count them. They leave out collective operations.
    pub is_counted: bool,
    pub alignment: Option<Alignment>,
    pub touching: Touching,
    pub tag: Option<Expr>,
    pub offset: Option<Amount>,
    pub buffer: Option<Expr>,
}

#[derive(Debug)]
pub(crate) struct Statement {
    pub span: Span,
    pub kind: StatementKind,
}

#[derive(Debug)]
pub(crate) enum StatementKind {
    Block(Vec<Statement>),
    Loop(Box<Loop>),
    Each {
        name: Name,
        ranges: Vec<Range>,
        body: Box<Statement>,
    },
    Let {
        bindings: Vec<(Name, Binding)>,
        body: Box<Statement>,
    },
    If {
        condition: Expr,
        then: Box<Statement>,
        otherwise: Option<Box<Statement>>,
    },
    Assert {
        message: String,
        condition: Expr,
    },
    /// Something that some tasks do. Their variable is in scope of the deed.
    Act(Box<(Tasks, Deed)>),
}

#[derive(Debug)]
pub(crate) struct Loop {
    pub length: Length,
    pub warmup: Option<Length>,
    pub synchronizes: bool,
    /// Repetitions may differ, because the body draws random numbers, reads a file or moves tasks.
    pub varies: bool,
    pub body: Statement,
}

#[derive(Debug)]
pub(crate) enum Length {
    Repetitions(Expr),
    Time(Period),
}

#[derive(Debug)]
pub(crate) enum Binding {
    Value(Expr),
    Group(Tasks),
    RandomTask { low: Option<Expr>, high: Option<Expr>, except: Option<Expr> },
}

/// Whose variable is in scope of the other's description in a `receives` statement.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Leader {
    Sender,
    Receiver,
}

#[derive(Debug)]
pub(crate) enum Deed {
    /// Unsuspecting targets have no `received`.
    Send {
        sent: Messages,
        targets: Tasks,
        received: Option<Messages>,
    },
    /// The statement's own tasks are the leader, and `others` the other side.
    Receive {
        messages: Messages,
        others: Tasks,
        leader: Leader,
    },
    Multicast {
        messages: Messages,
        targets: Tasks,
    },
    /// The count is of elements, and the size that of one.
    Reduce {
        sent: Messages,
        targets: Option<Tasks>,
        received: Messages,
    },
    Await,
    Synchronize,
    Compute(Period),
    Sleep(Period),
    TouchMemory(MemoryTouch),
    TouchBuffers(Buffers),
    Output(Vec<Piece>),
    Log(Vec<LogItem>),
    ComputeAggregates,
    Counters(CounterChange),
    /// To a random processor if none is given.
    Assign(Option<Expr>),
    Nothing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CounterChange {
    Reset,
    Store,
    Restore,
}

#[derive(Debug)]
pub(crate) struct MemoryTouch {
    pub accesses: Option<Amount>,
    pub region: Amount,
    pub times: Option<Expr>,
    pub stride: Stride,
}

#[derive(Debug)]
pub(crate) enum Stride {
    Next,
    Random,
    Fixed(Amount),
}

#[derive(Debug)]
pub(crate) enum Buffers {
    All,
    Current,
    Numbered(Expr),
}

#[derive(Debug)]
pub(crate) enum Piece {
    Text(String),
    /// The value of one of the log's comments.
    ValueOf(String),
    Value(Expr),
}

#[derive(Debug)]
pub(crate) struct LogItem {
    /// The aggregates fill the columns from this one on.
    pub first_column: u32,
    pub aggregates: Vec<Aggregate>,
    pub value: Expr,
    pub heading: Piece,
}

#[derive(Debug)]
pub(crate) enum Aggregate {
    Each,
    Only,
    Mean,
    HarmonicMean,
    GeometricMean,
    Median,
    MedianAbsoluteDeviation,
    StandardDeviation,
    Variance,
    Sum,
    Minimum,
    Maximum,
    Final,
    Percentile(Expr),
    Histogram,
}
