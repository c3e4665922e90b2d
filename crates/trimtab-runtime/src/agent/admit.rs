//! From a caller's request to a plan within the policy. Nothing in a request is believed.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;
use trimtab_control::Goal;
use trimtab_host::cpu::Knob;
use trimtab_host::job::Peer;
use trimtab_host::progress::Counter;
use trimtab_host::slurm::Step;
use trimtab_host::storage::Mounts;
use trimtab_host::{Process, Target, Tree};
use trimtab_learn::signing::{TRUSTED_KEYS_DIR, Trust};

use super::allotment;
use super::policy::Policy;
use super::protocol::{Ground, Rejection, Task, Terms, Tune};
use super::slurm::{self, Facts, Lookup};
use crate::Error;
use crate::memory::Lent;
use crate::plan::{DEFAULT_SLOWDOWN, Plan, Scope, parse_watts};

pub type Admitted<T> = Result<T, Rejection>;

/// A job that may be tuned.
pub struct Job {
    pub plan: Plan,
    pub command: Vec<OsString>,
    pub target: Target,
    /// For the user, and the summary.
    pub warnings: Vec<String>,
}

fn outside(what: impl std::fmt::Display) -> Rejection {
    Ground::OutsidePolicy.because(format_args!("this node's policy does not allow {what}"))
}

fn malformed(cause: impl std::fmt::Display) -> Rejection {
    Ground::Malformed.because(format_args!("the request is malformed: {cause}"))
}

pub fn call(policy: &Policy, caller: &Peer, step: Option<Step>, tune: &Tune) -> Admitted<Job> {
    let terms = &tune.terms;
    let target = match step.filter(|_| terms.among_tasks) {
        Some(step) => Target::Process(step.daemon),
        None => own_target(caller, &tune.target)?,
    };
    let mut job = Job {
        plan: plan(policy, terms)?,
        command: tune.command.iter().map(OsString::from).collect(),
        target: target.owned_by(caller.user.uid),
        warnings: Vec::new(),
    };
    terms.models.iter().try_for_each(|path| use_model(&mut job.plan, caller, path.as_ref()))?;
    job.plan.lent_memory = tune.memory.clone().map(Lent::new).transpose().map_err(malformed)?;
    job.plan.memory = job.plan.lent_memory.is_some();
    if let Some(step) = step {
        let matters = terms.cpu || !policy.slurm.observe_partitions.is_empty();
        let facts = match matters.then(|| slurm::look_up(step.job)) {
            Some(Lookup::Found(facts)) => facts,
            Some(Lookup::Unknown(cause)) => {
                job.warnings.push(format!("the job's partition and time limit are not known: {cause}"));
                Facts::default()
            }
            _ => Facts::default(),
        };
        job.under_slurm(policy, step.job, &facts);
        if terms.among_tasks {
            allotment::of_steps(&mut job.plan, &job.target);
        }
        job.warnings.extend(allotment::keep_within(&mut job.plan, &job.target));
    }
    Ok(job)
}

impl Job {
    pub fn under_slurm(&mut self, policy: &Policy, id: u32, facts: &Facts) {
        let plan = &mut self.plan;
        plan.slurm_job = Some(id);
        plan.among_nodes |= facts.nodes > 1;
        plan.cpu.race_at = facts.race_at(policy.slurm.race_share.0);
        if policy.slurm.observes(facts.partition.as_deref()) && !plan.observe {
            (plan.observe, plan.readahead.at_launch) = (true, None);
            self.warnings.push("jobs in this partition are only observed".into());
        }
    }
}

fn own_target(caller: &Peer, target: &Target) -> Admitted<Target> {
    let uid = caller.user.uid;
    let foreign = |pid: u32| Ground::NotOwner.because(format_args!("process {pid} is not the caller's"));
    match target {
        Target::Below { except, .. } => {
            Ok(Target::Below { supervisor: caller.process, except: except.clone() })
        }
        Target::Process(process) if process.is_owned_by(uid) && process.is_alive() => Ok(target.clone()),
        Target::Process(process) => Err(foreign(process.pid)),
        Target::Cgroup(folder) => {
            let folder = real_cgroup(caller, folder)?;
            let mut tree = Tree::new(Target::Cgroup(folder.clone()));
            match tree.processes().iter().find(|process| !process.is_owned_by(uid) && process.is_alive()) {
                Some(process) => Err(foreign(process.pid)),
                None => Ok(Target::Cgroup(folder)),
            }
        }
        _ => Err(malformed("a caller names a process or a cgroup")),
    }
}

/// Any folder can hold a file named cgroup.procs, and only the kernel's is believed.
fn real_cgroup(caller: &Peer, folder: &Path) -> Admitted<PathBuf> {
    let mounts = Mounts::own().map_err(|error| Ground::Declined.because(error))?;
    let resolved = caller.user.with_file_rights(|| folder.canonicalize().ok()).ok().flatten();
    resolved
        .filter(|folder| mounts.at(folder).is_some_and(|found| found.kind.starts_with("cgroup")))
        .ok_or_else(|| Ground::Unavailable.because(format_args!("{} is no cgroup", folder.display())))
}

/// The plan for these terms, without the caller's models.
pub fn plan(policy: &Policy, terms: &Terms) -> Admitted<Plan> {
    let mut plan = policy.base.clone();
    (plan.observe, plan.among_nodes, plan.among_jobs) = (terms.observe, terms.among_nodes, true);
    let mounts = Mounts::own().map_err(|error| Ground::Declined.because(error))?;
    plan.only = filesystems(policy, terms, &mounts)?;
    readahead(&mut plan, policy, terms, &mounts)?;
    cpu(&mut plan, policy, terms)?;
    Ok(plan)
}

fn filesystems(policy: &Policy, terms: &Terms, mounts: &Mounts) -> Admitted<Vec<PathBuf>> {
    let allowed: Vec<(&PathBuf, u64)> =
        policy.only.iter().filter_map(|path| Some((&path.0, mounts.holding(&path.0).ok()?.device))).collect();
    // An empty list would mean all of them.
    if allowed.is_empty() && !policy.only.is_empty() {
        return Err(Ground::Declined.because("none of the paths under `only` in the policy exists"));
    }
    if terms.only.is_empty() {
        return Ok(allowed.into_iter().map(|(path, _)| path.clone()).collect());
    }
    let path_of = |device: &u64| {
        if !allowed.is_empty() {
            let found = allowed.iter().find(|(_, allowed)| allowed == device);
            return found
                .map(|(path, _)| (*path).clone())
                .ok_or_else(|| outside("a filesystem that --only names"));
        }
        let points =
            mounts.all().iter().filter(|found| found.device == *device).map(|found| &found.mount_point);
        let mut uncovered = points.filter(|point| mounts.at(point).is_some_and(|top| top.device == *device));
        let hidden = || Ground::Declined.because("the agent does not see a filesystem that --only names");
        uncovered.next().cloned().ok_or_else(hidden)
    };
    terms.only.iter().map(path_of).collect()
}

fn readahead(plan: &mut Plan, policy: &Policy, terms: &Terms, mounts: &Mounts) -> Admitted<()> {
    let rules = &policy.readahead;
    if (terms.device_scope || terms.at_launch.is_some()) && !rules.device_scope {
        return Err(outside("--scope device or --readahead, which reach other users' files"));
    }
    if let Some(value) = terms.at_launch.map(|value| value.in_whole_pages()).filter(|_| !terms.observe) {
        if !rules.sizes.contains(&value) {
            let (least, most) = (rules.sizes.start().0, rules.sizes.end());
            return Err(outside(format_args!("a readahead of {value}, but {least} to {most}")));
        }
        let reachable: Vec<_> = match plan.only.is_empty() {
            true => mounts.all().iter().collect(),
            false => plan.only.iter().filter_map(|path| mounts.holding(path).ok()).collect(),
        };
        let disks: Vec<_> = reachable.into_iter().flat_map(|found| mounts.disks(found)).collect();
        if !terms.launch_on.iter().all(|disk| disks.contains(disk)) {
            return Err(outside("--readahead on that disk"));
        }
        (plan.readahead.at_launch, plan.readahead.launch_on) = (Some(value), terms.launch_on.clone());
    }
    let wanted = &mut plan.readahead;
    (wanted.off, wanted.remembered, wanted.learning.infer) = (terms.no_io, terms.remembered, terms.infer);
    wanted.scope = if terms.device_scope { Scope::Device } else { Scope::File };
    wanted.sizes = Some(rules.sizes.clone());
    Ok(())
}

fn cpu(plan: &mut Plan, policy: &Policy, terms: &Terms) -> Admitted<()> {
    let (rules, cpu) = (&policy.cpu, &mut plan.cpu);
    if !policy.goals.contains(&terms.goal) {
        return Err(outside(format_args!("the goal {}", format!("{:?}", terms.goal).to_lowercase())));
    }
    if terms.cpu && rules.knobs.is_empty() {
        return Err(outside("tuning CPUs"));
    }
    let most = rules.max_slowdown.0;
    if terms.max_slowdown.is_some_and(|share| !(0.0..=most).contains(&share)) {
        return Err(outside(format_args!("a slowdown above {}%", (most * 1e4).round() / 1e2)));
    }
    (cpu.tune, cpu.goal) = (terms.cpu, terms.goal);
    cpu.max_slowdown = Some(terms.max_slowdown.unwrap_or(DEFAULT_SLOWDOWN.min(most)));
    cpu.policy = terms.policy.as_deref().map(str::parse).transpose().map_err(malformed)?.unwrap_or_default();
    cpu.forbidden = Knob::ALL.into_iter().filter(|knob| !rules.knobs.contains(knob)).collect();
    cpu.base_watts = parse_watts(&terms.base_watts.to_string()).map_err(malformed)?;
    cpu.power_model = terms.power_model.as_deref().map(str::parse).transpose().map_err(malformed)?;
    // The node's own figures would otherwise start the CPU tuner for every job.
    if cpu.is_wanted() {
        cpu.power_model = cpu.power_model.or(rules.power_model);
        cpu.base_watts = if cpu.base_watts > 0.0 { cpu.base_watts } else { rules.base_power };
    }
    // The kernel shows a socket's power to root alone, and the agent passes it on only for an energy goal's sake.
    cpu.unmetered = policy.goals.iter().all(|goal| *goal == Goal::Time);
    cpu.model.take_if(|_| !terms.cpu);
    Ok(())
}

/// Root parses a caller's model only once an administrator's key has vouched for its bytes.
fn use_model(plan: &mut Plan, caller: &Peer, path: &Path) -> Admitted<()> {
    let untrusted = |cause: &dyn std::fmt::Display| Ground::UntrustedModel.because(cause);
    if path == Path::new("none") {
        return plan.use_model(path).map_err(|cause| untrusted(&cause));
    }
    let trust = Trust::configured().map_err(|cause| untrusted(&Error::with_causes(cause)))?;
    if !trust.requires_signatures() {
        return Err(untrusted(&format_args!(
            "the agent loads only signed models, and this node has no key in {TRUSTED_KEYS_DIR}"
        )));
    }
    let loaded = caller.user.with_file_rights(|| trust.load(&caller.process.view_of(path)));
    let (bytes, _) = loaded.map_err(|cause| untrusted(&cause))?.map_err(|cause| {
        untrusted(
            &Error::with_causes(cause)
                .to_string()
                .replace(&caller.process.path("root").display().to_string(), ""),
        )
    })?;
    plan.use_model_bytes(path, &bytes).map_err(|cause| untrusted(&cause))
}

/// A task's counter and its ranks' folder, opened with the caller's rights.
#[derive(Default)]
pub struct Opened {
    pub counter: Option<Counter>,
    pub mpi_folder: Option<File>,
}

impl Opened {
    pub fn of(caller: &Peer, task: &Task) -> Opened {
        let folder = |path: &OsStr| {
            let mut options = File::options();
            options.read(true).custom_flags(OFlags::DIRECTORY.bits() as i32);
            let folder = options.open(caller.process.view_of(path.as_ref())).ok()?;
            (folder.metadata().ok()?.uid() == caller.user.uid).then_some(folder)
        };
        let open = || Opened {
            counter: task
                .counter
                .as_ref()
                .and_then(|path| Counter::open(caller.process.view_of(path.as_ref()))),
            mpi_folder: task.mpi_folder.as_deref().and_then(folder),
        };
        caller.user.with_file_rights(open).unwrap_or_default()
    }

    /// A name for the folder that the caller can no longer turn into another.
    pub fn mpi_path(&self) -> Option<PathBuf> {
        self.mpi_folder.as_ref().map(|folder| format!("/proc/self/fd/{}", folder.as_raw_fd()).into())
    }
}

/// The counter that a running job names in its environment, opened with its owner's rights.
pub fn counter_of(process: Process) -> Option<Counter> {
    process.variable(trimtab_host::progress::VARIABLE)?;
    let owner = std::fs::metadata(process.path("")).ok()?;
    let owner = trimtab_host::job::User::with_ids(owner.uid(), owner.gid(), &[]);
    owner.with_file_rights(|| Counter::of(process)).ok()?
}
