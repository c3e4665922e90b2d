//! The flags that choose a goal, and how CPUs are tuned for it.

use anyhow::{Result, ensure};
use clap::ValueEnum;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use trimtab_control::{Goal, Policy, parse_slowdown};
use trimtab_runtime::plan::{DEFAULT_SLOWDOWN, Plan, PowerModel, parse_watts};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum GoalFlag {
    /// Finish soonest.
    Time,
    /// Spend the fewest joules.
    Energy,
    /// The least product of joules and time.
    Edp,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Tune {
    /// Readahead.
    Io,
    /// Sockets, cores, SMT and frequency.
    Cpu,
}

#[derive(clap::Args)]
pub struct CpuArgs {
    /// What to tune for.
    #[arg(long, value_enum, ignore_case = true, default_value = "time")]
    goal: GoalFlag,
    /// What to tune [default: io, and cpu too with another goal, a --policy or a sweep's model].
    #[arg(long, value_enum, ignore_case = true, value_delimiter = ',', value_name = "KNOBS")]
    tune: Vec<Tune>,
    /// How much longer the whole run may take for CPU tuning, probes included [default: 10%].
    #[arg(long, value_name = "PERCENT", value_parser = parse_slowdown)]
    max_slowdown: Option<f64>,
    /// How CPU settings are chosen [default: verified].
    #[arg(long, ignore_case = true, value_parser = PossibleValuesParser::new(Policy::NAMES).try_map(|name| name.parse::<Policy>()))]
    policy: Option<Policy>,
    /// Watts that the meter leaves out, such as fans and disks.
    #[arg(long, value_name = "W", default_value_t = 0.0, value_parser = parse_watts)]
    base_power: f64,
    /// With no meter, estimate joules from the idle watts and those of one busy CPU.
    #[arg(long, value_name = "IDLE_W,CPU_W")]
    power_model: Option<PowerModel>,
}

impl CpuArgs {
    /// Call this once the plan has its models.
    pub fn add_to(&self, plan: &mut Plan) -> Result<()> {
        let cpu = &mut plan.cpu;
        let needs_cpu = self.policy.is_some() || cpu.model.is_some();
        cpu.tune = self.tune.contains(&Tune::Cpu)
            || (self.tune.is_empty() && (needs_cpu || self.goal != GoalFlag::Time));
        ensure!(cpu.tune || !needs_cpu, "--policy and a sweep's model need cpu in --tune");
        cpu.goal = match self.goal {
            GoalFlag::Time => Goal::Time,
            GoalFlag::Energy => Goal::Energy,
            GoalFlag::Edp => Goal::Edp,
        };
        cpu.policy = self.policy.unwrap_or_default();
        cpu.max_slowdown = self.max_slowdown.or(Some(DEFAULT_SLOWDOWN));
        cpu.slowdown_is_given = self.max_slowdown.is_some();
        cpu.base_watts = self.base_power;
        cpu.power_model = self.power_model;
        plan.readahead.off = !self.tune.is_empty() && !self.tune.contains(&Tune::Io);
        Ok(())
    }
}
