//! Tasks with dependencies.

mod plan;
mod run;

use std::borrow::Cow;
use std::fmt;

use crate::worker::with_worker;
use plan::Plan;

/// Tasks with dependencies, which run critical path first.
///
/// A free worker takes the ready task with the costliest chain of work behind it. To keep its cache warm, a worker
/// that finishes a task goes straight on to a successor whose chain is within a sixteenth of the costliest.
///
/// ```
/// use std::sync::OnceLock;
///
/// let (text, length) = (OnceLock::new(), OnceLock::new());
/// let mut graph = trimtab_pool::Graph::new();
/// let read = graph.add("read", 10, || _ = text.set("four"));
/// let count = graph.add("count", 1, || _ = length.set(text.get().map(|text| text.len())));
/// graph.order(read, count);
/// graph.run()?;
/// assert_eq!(length.get(), Some(&Some(4)));
/// # Ok::<(), trimtab_pool::Cycle>(())
/// ```
#[derive(Default)]
pub struct Graph<'env> {
    names: Vec<Cow<'env, str>>,
    costs: Vec<u64>,
    bodies: Vec<Body<'env>>,
    edges: Vec<(usize, usize)>,
    /// Kept from one run to the next until the graph changes.
    plan: Option<Plan>,
}

type Body<'env> = Box<dyn FnMut() + Send + 'env>;

/// A task's place in the [`Graph`] that it was added to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TaskId(usize);

impl<'env> Graph<'env> {
    /// An empty graph.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a task. The `name` is for errors, and the `cost` is an estimate in any unit that all tasks share.
    pub fn add(
        &mut self,
        name: impl Into<Cow<'env, str>>,
        cost: u64,
        body: impl FnMut() + Send + 'env,
    ) -> TaskId {
        self.plan = None;
        self.names.push(name.into());
        self.costs.push(cost);
        self.bodies.push(Box::new(body));
        TaskId(self.bodies.len() - 1)
    }

    /// Makes `after` wait for `before`.
    ///
    /// # Panics
    /// If the graph has no task in one of those places.
    #[track_caller]
    pub fn order(&mut self, before: TaskId, after: TaskId) {
        assert!(before.0.max(after.0) < self.bodies.len(), "the task belongs to another graph");
        self.plan = None;
        self.edges.push((before.0, after.0));
    }

    /// Runs every task once, and can be called again.
    ///
    /// It uses the pool that the calling thread works for, or else [`Pool::global`](crate::Pool::global).
    ///
    /// # Errors
    /// If tasks wait for each other in a cycle. No task runs then.
    ///
    /// # Panics
    /// If a task panics, once the running tasks are done. What depends on it does not run, and others may not.
    pub fn run(&mut self) -> Result<(), Cycle> {
        let plan = match &mut self.plan {
            Some(plan) => plan,
            none => none.insert(Plan::new(&self.costs, &self.edges).map_err(|cycle| Cycle {
                names: cycle.into_iter().map(|task| self.names[task].to_string()).collect(),
            })?),
        };
        let bodies = &mut self.bodies;
        with_worker(|worker| run::run(worker, plan, bodies));
        Ok(())
    }
}

impl fmt::Debug for Graph<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Graph").field("tasks", &self.names).field("edges", &self.edges).finish()
    }
}

/// Tasks of a [`Graph`] that wait for each other.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cycle {
    names: Vec<String>,
}

impl Cycle {
    /// The tasks' names. Each must run before the next, and the last before the first.
    pub fn names(&self) -> &[String] {
        &self.names
    }
}

impl fmt::Display for Cycle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the tasks form a cycle: {} -> {}", self.names.join(" -> "), self.names[0])
    }
}

impl std::error::Error for Cycle {}
