use fastrand::Rng;
use trimtab_learn::sweep::Sweep;
use trimtab_learn::table::Table;

use super::*;
use crate::replay::job::normal;

/// Work per second and watts.
type Response = (f64, f64);

fn grid(knobs: &[(&str, Vec<f64>)]) -> Space {
    let mut settings = vec![Vec::new()];
    for (_, levels) in knobs {
        let extend =
            |start: &Vec<f64>| levels.iter().map(|&level| [start, &[level][..]].concat()).collect::<Vec<_>>();
        settings = settings.iter().flat_map(extend).collect();
    }
    Space::new(knobs.iter().map(|(name, _)| name.to_string()).collect(), settings).unwrap()
}

fn steps(first: u32, last: u32, step: usize) -> Vec<f64> {
    (first..=last).step_by(step).map(f64::from).collect()
}

fn node() -> Space {
    grid(&[("cores", steps(1, 8, 1)), ("freq_mhz", steps(1000, 3000, 200))])
}

/// A job that waits for memory in this share of its time at race.
fn stalled(memory: f64, values: &[f64]) -> Response {
    let (cores, clock) = (values[0] / 8.0, values[1] / 3000.0);
    (cores.powf(1.0 - memory) / (memory + (1.0 - memory) / clock), 60.0 + 90.0 * cores * clock.powi(3))
}

fn options(goal: Goal, max_slowdown: Option<f64>) -> Options {
    Options { goal, max_slowdown, ..Options::default() }
}

fn cold(space: Space, goal: Goal, max_slowdown: Option<f64>) -> Steering {
    Steering::new(space, options(goal, max_slowdown), None, &[]).unwrap()
}

fn model(memories: &[f64], space: &Space, is_swept: impl Fn(&[f64]) -> bool) -> SweepModel {
    let mut text = String::from("workload,set.cores,set.freq_mhz,time_s,energy_j\n");
    for (name, &memory) in memories.iter().enumerate() {
        for values in
            space.thinned(usize::MAX).iter().map(|&at| space.values(at)).filter(|values| is_swept(values))
        {
            let (rate, watts) = stalled(memory, values);
            text += &format!("w{name},{},{},{},{}\n", values[0], values[1], 1.0 / rate, watts / rate);
        }
    }
    SweepModel::new(
        &Sweep::from_tables(&[Table::parse("s.csv", text.as_bytes()).unwrap()], &[]).unwrap(),
        None,
    )
}

#[derive(Default)]
struct Run {
    events: Vec<Event>,
    /// Of each period, without noise.
    periods: Vec<Response>,
}

impl Run {
    fn of(
        steering: &mut Steering,
        periods: usize,
        noise: (f64, u64),
        job: impl Fn(usize, &[f64]) -> Response,
    ) -> Run {
        let (mut run, mut rng) = (Run::default(), Rng::with_seed(noise.1));
        for period in 0..periods {
            let (rate, watts) = job(period, steering.space().values(steering.setting()));
            let [work, joules] = [rate, watts].map(|value| value * (noise.0 * normal(&mut rng)).exp());
            run.events.extend(steering.observe(&Sample { seconds: 1.0, work, joules: Some(joules) }, &[]));
            run.periods.push((rate, watts));
        }
        run
    }

    fn rate(&self, periods: std::ops::Range<usize>) -> f64 {
        self.periods[periods.clone()].iter().map(|(rate, _)| rate).sum::<f64>() / periods.len() as f64
    }

    fn joules_per_work(&self) -> f64 {
        let sum = |part: fn(&Response) -> f64| self.periods.iter().map(part).sum::<f64>();
        sum(|period| period.1) / sum(|period| period.0)
    }

    fn count(&self, is_wanted: impl Fn(&Event) -> bool) -> usize {
        self.events.iter().filter(|event| is_wanted(event)).count()
    }
}

fn is_keep(event: &Event) -> bool {
    matches!(event, Event::Decision(Decision::Keep { .. }))
}

fn least_energy(space: &Space, job: impl Fn(&[f64]) -> Response) -> f64 {
    let energy = |setting: &Setting| job(space.values(*setting)).1 / job(space.values(*setting)).0;
    space.thinned(usize::MAX).iter().map(energy).fold(f64::MAX, f64::min)
}

#[test]
fn a_cold_start_comes_near_the_best_whatever_the_knobs_are_called() {
    for names in [["cores", "freq_mhz"], ["wibble", "wobble"]] {
        for (seed, memory) in (1..).zip([0.0, 0.4, 0.9]) {
            let space = grid(&[(names[0], steps(1, 8, 1)), (names[1], steps(1000, 3000, 200))]);
            let best = least_energy(&space, |values| stalled(memory, values));
            let run =
                Run::of(&mut cold(space, Goal::Energy, None), 400, (0.02, seed), |_, at| stalled(memory, at));
            assert!(
                run.joules_per_work() < 1.05 * best,
                "{names:?} {memory}: {}",
                run.joules_per_work() / best
            );
        }
    }
}

#[test]
fn a_rough_response_is_not_taken_for_changes_of_phase() {
    for seed in 1..=30 {
        let job = |at: &[f64]| {
            let mut rng = Rng::with_seed(seed * 100_000 + (at[0] + at[1]) as u64);
            let (rate, watts) = stalled(0.5, at);
            (rate * (0.12 * normal(&mut rng)).exp(), watts)
        };
        let mut steering = cold(node(), Goal::Energy, None);
        let run = Run::of(&mut steering, 300, (0.02, seed), |_, at| job(at));
        assert_eq!(steering.phases().len(), 1, "seed {seed}");
        assert!(run.joules_per_work() < 1.02 * 150.0 / job(&[8.0, 3000.0]).0, "seed {seed}");
    }
}

#[test]
fn edp_settles_between_time_and_energy() {
    let rate = |goal| {
        Run::of(&mut cold(node(), goal, None), 300, (0.01, 1), |_, at| stalled(0.5, at)).rate(200..300)
    };
    let rates = [Goal::Time, Goal::Edp, Goal::Energy].map(rate);
    assert!(rates[0] > 0.99 && rates[0] > 1.03 * rates[1] && rates[1] > 1.03 * rates[2], "{rates:?}");
}

#[test]
fn a_change_in_load_is_never_credited_to_a_setting() {
    for at in 1..30 {
        let loads: [&dyn Fn(usize) -> f64; 5] = [
            &|period| if period < at { 1.0 } else { 3.0 },
            &|period| if period < at { 1.0 } else { 1.06 },
            &|period| if period == at { 3.0 } else { 1.0 },
            &|period| if period == at { 1.06 } else { 1.0 },
            &|period| (1.0 + at as f64 / 100.0).powi(period as i32),
        ];
        for (kind, load) in loads.iter().enumerate() {
            let mut steering = cold(node(), Goal::Energy, None);
            let run = Run::of(&mut steering, 60, (0.0, 1), |period, _| (load(period), 100.0));
            assert_eq!(run.count(is_keep), 0, "load {kind} at {at}: {:?}", run.events);
        }
    }
}

#[test]
fn a_wandering_load_costs_little_where_race_is_best() {
    for seed in 1..=10 {
        let mut rng = Rng::with_seed(seed);
        let walk = |level: &mut f64, _| {
            *level += 0.02 * normal(&mut rng) + if rng.f64() < 0.02 { 0.5 * normal(&mut rng) } else { 0.0 };
            Some(level.exp())
        };
        let loads: Vec<f64> = (0..600).scan(0.0, walk).collect();
        let job = |period: usize, values: &[f64]| (loads[period] * stalled(0.0, values).0, 100.0);
        let run = Run::of(&mut cold(node(), Goal::Time, Some(0.1)), 600, (0.05, seed), job);
        let share = run.periods.iter().zip(&loads).map(|((rate, _), load)| rate / load).sum::<f64>() / 600.0;
        assert!(share > 0.97, "seed {seed}: {share}");
    }
}

#[test]
fn the_budget_holds_wherever_the_run_ends() {
    for (seed, slowdown) in (1..).zip([0.0, 0.01, 0.05, 0.1, 0.3]) {
        // Noise makes it cautious, so it saves less.
        for (noise, least_saving) in [(0.02, 0.05), (0.08, 0.02)] {
            let memory = |period: usize| [0.8, 0.0, 0.5][period / 200];
            let job = |period, at: &[f64]| stalled(memory(period), at);
            let run = Run::of(&mut cold(node(), Goal::Energy, Some(slowdown)), 600, (noise, seed), job);
            for end in (40..=600).step_by(20) {
                let time = 1.0 / run.rate(0..end);
                assert!(time <= 1.0 + slowdown * 1.25 + noise / 4.0, "{slowdown} {noise} at {end}: {time}");
            }
            let saving = 1.0 - run.joules_per_work() / 150.0;
            assert!(slowdown < 0.05 || saving > least_saving, "{slowdown} {noise} saves {saving}");
        }
    }
}

#[test]
fn a_model_that_is_wrong_is_overruled() {
    let model = model(&[0.8, 0.85, 0.9, 0.95], &node(), |_| true);
    let mut steering = Steering::new(node(), options(Goal::Energy, None), Some(&model), &[]).unwrap();
    let run = Run::of(&mut steering, 400, (0.02, 1), |_, at| (stalled(0.0, at).0, 150.0));
    assert_eq!(steering.kept(), steering.space().race());
    assert!(run.joules_per_work() < 1.02 * 150.0, "{}", run.joules_per_work());
}

#[test]
fn a_model_from_a_few_settings_gives_a_head_start() {
    let model = model(&[0.6, 0.7, 0.8, 0.9], &node(), |at| at[0] % 3.0 == 2.0 && at[1] % 1000.0 == 0.0);
    let start = |model| {
        let mut steering = Steering::new(node(), options(Goal::Energy, None), model, &[]).unwrap();
        Run::of(&mut steering, 10, (0.02, 1), |_, at| stalled(0.75, at)).joules_per_work()
    };
    assert!(start(Some(&model)) < 0.97 * start(None), "{} {}", start(Some(&model)), start(None));
}

#[test]
fn contended_and_parallel_phases_each_get_their_cores_and_are_remembered() {
    for seed in 1..=10 {
        let job = |period: usize, at: &[f64]| match period / 40 % 2 {
            0 => (if at[0] == 1.0 { 46.0 } else { 10.0 }, 50.0),
            _ => (100.0 * at[0], 50.0),
        };
        let mut steering = cold(grid(&[("cores", vec![1.0, 2.0])]), Goal::Time, Some(0.1));
        let run = Run::of(&mut steering, 240, (0.04, seed), job);
        for phase in 0..6 {
            let share = run.rate(phase * 40..phase * 40 + 40) / [46.0, 200.0][phase % 2];
            assert!(share > 0.85, "seed {seed}, phase {phase}: {share} {:?}", run.events);
        }
        let visits: Vec<usize> = steering.phases().iter().map(|phase| phase.visits).collect();
        assert_eq!(visits, [3, 3], "seed {seed}");
    }
}

#[test]
fn a_change_that_the_kept_setting_hides_is_found_by_measuring_race() {
    let job = |period: usize, at: &[f64]| match (at[0], period) {
        (1.0, _) => (12.0, 50.0),
        (_, ..100) => (10.0, 50.0),
        _ => (24.0, 50.0),
    };
    let mut steering = cold(grid(&[("cores", vec![1.0, 2.0])]), Goal::Time, None);
    let run = Run::of(&mut steering, 300, (0.01, 1), job);
    assert!(run.rate(50..100) > 11.9 && run.rate(200..300) > 23.0, "{:?}", run.events);
}

#[test]
fn costly_switches_are_made_less_often() {
    let trials = |switch_seconds| {
        let options = Options { switch_seconds, ..options(Goal::Energy, None) };
        let mut steering = Steering::new(node(), options, None, &[]).unwrap();
        let run = Run::of(&mut steering, 300, (0.02, 1), |_, at| stalled(0.6, at));
        assert!(run.count(is_keep) > 0);
        run.count(|event| matches!(event, Event::Decision(Decision::Try { .. })))
    };
    assert!(2 * trials(0.5) < trials(0.0), "{} {}", trials(0.5), trials(0.0));
}

#[test]
fn a_setting_that_stops_the_job_is_not_tried_again_and_again() {
    let mut steering = cold(grid(&[("cores", vec![1.0, 2.0])]), Goal::Energy, None);
    let run = Run::of(&mut steering, 200, (0.02, 1), |_, at| (at[0] - 1.0, 50.0));
    assert!((0.985..1.0).contains(&run.rate(0..200)), "{:?}", run.events);
}

#[test]
fn it_goes_back_to_race_when_told_to_or_blind() {
    let mut steering = cold(node(), Goal::Energy, None);
    let race = steering.space().race();
    let steer = |steering: &mut Steering| Run::of(steering, 50, (0.02, 1), |_, at| stalled(0.8, at));
    steer(&mut steering);
    assert_ne!(steering.kept(), race);
    steering.stand_down();
    assert_eq!((steer(&mut steering).events, steering.setting()), (vec![], race));
    steering.resume();
    steer(&mut steering);
    assert_ne!(steering.kept(), race);
    for _ in 0..3 {
        steering.observe(&Sample { seconds: 1.0, work: 1.0, joules: None }, &[]);
    }
    assert_eq!(steering.setting(), race);
    assert_eq!(steering.phases()[0].joules, None);
}

#[test]
fn the_account_estimates_the_saving() {
    let mut steering = cold(node(), Goal::Energy, Some(0.1));
    let run = Run::of(&mut steering, 300, (0.02, 1), |_, at| stalled(0.8, at));
    let [account] = steering.phases() else { panic!("{:?}", steering.phases()) };
    let estimate = account.estimate.unwrap();
    assert_eq!((account.seconds, account.seconds_at.values().sum::<f64>()), (300.0, 300.0));
    assert!((estimate.time_ratio * run.rate(0..300) - 1.0).abs() < 0.03, "{estimate:?}");
    assert!((estimate.energy_ratio * 150.0 / run.joules_per_work() - 1.0).abs() < 0.03, "{estimate:?}");
}

#[test]
fn a_large_machine_is_searched_through_fewer_settings() {
    let space = grid(&[
        ("cores", steps(1, 160, 1)),
        ("freq_mhz", steps(800, 3000, 100)),
        ("uncore_mhz", steps(1200, 2400, 100)),
    ]);
    let job = |at: &[f64]| {
        let (rate, watts) = stalled(0.7, &[at[0] / 20.0, at[1]]);
        (rate * (at[2] / 2400.0).powf(0.15), watts + 40.0 * at[2] / 2400.0)
    };
    let thinned = space.thinned(1024);
    assert!((512..=1024).contains(&thinned.len()) && thinned.contains(&space.race()));
    let best = least_energy(&space, job);
    let run = Run::of(&mut cold(space, Goal::Energy, None), 400, (0.02, 1), |_, at| job(at));
    assert!(run.joules_per_work() < 1.05 * best, "{}", run.joules_per_work() / best);
    let switches = grid(&["a", "b", "c", "d", "e", "f"].map(|name| (name, vec![0.0, 1.0])));
    assert!(switches.thinned(10).len() == 10 && switches.thinned(10).contains(&switches.race()));
}

#[test]
fn absurd_samples_leave_it_able_to_steer() {
    let figures = [0.0, -1.0, 1e-300, 1e300, f64::NAN, f64::INFINITY, 1.0, 1.0, 2.0];
    for (seed, slowdown) in (0..20).zip([None, Some(0.1)].into_iter().cycle()) {
        let (mut steering, mut rng) = (cold(node(), Goal::Edp, slowdown), Rng::with_seed(seed));
        for _ in 0..100 {
            let [work, joules] = [(); 2].map(|()| rng.choice(figures).unwrap());
            let seconds = rng.choice([0.0, f64::NAN, 1e-9, 1.0, 1.0]).unwrap();
            steering.observe(&Sample { seconds, work, joules: Some(joules) }, &[]);
        }
        let run = Run::of(&mut steering, 1500, (0.02, seed), |_, at| stalled(0.8, at));
        assert!(run.periods[1400..].iter().any(|(_, watts)| *watts < 130.0), "seed {seed}");
    }
}

#[test]
fn what_cannot_work_is_refused_with_its_cause() {
    let model = model(&[0.5], &node(), |_| true);
    let refusal = |space, policy, model| {
        Steering::new(space, Options { policy, ..Options::default() }, model, &[]).unwrap_err().to_string()
    };
    let cores_only = grid(&[("cores", vec![1.0, 2.0])]);
    assert!(refusal(cores_only, Policy::Verified, Some(&model)).ends_with("freq_mhz (available: cores)"));
    assert!(refusal(node(), Policy::Static, None).contains("static policy needs a model"));
    assert!(refusal(node(), Policy::Classifier, Some(&model)).contains("with counters"));
    let no_race = Space::new(vec!["a".into(), "b".into()], vec![vec![1.0, 2.0], vec![2.0, 1.0]]);
    assert!(no_race.unwrap_err().to_string().contains("a=2 b=2"));
    assert_eq!(
        ["5%", "0.05", "5", "-1%", "nan%"].map(|text| parse_slowdown(text).ok()),
        [Some(0.05), Some(0.05), None, None, None]
    );
}
