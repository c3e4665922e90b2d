use trimtab_timeline::{Builder, ContainerId, Extra, Scale, Seconds, page};

use super::states;

#[test]
fn whole_states_nest_in_whatever_order_they_come() {
    let mut builder = Builder::new();
    let track = builder.states(ContainerId::ROOT, "S");
    for (value, start, end) in
        [("inner", 2.0, 3.0), ("late", 4.0, 8.0), ("outer", 1.0, 5.0), ("next", 8.0, 9.0)]
    {
        builder.state(track, Seconds(start), Seconds(end), value, Extra::NONE);
    }
    assert_eq!(states(&builder.finish()), "outer 1-4/0, inner 2-3/1, late 4-8/0, next 8-9/0");
}

#[test]
fn a_late_set_state_takes_its_place_in_time() {
    let mut builder = Builder::new();
    let track = builder.states(ContainerId::ROOT, "S");
    for (value, time) in [("a", 0.0), ("c", 2.0), ("b", 1.0)] {
        builder.set_state(track, Seconds(time), value);
    }
    assert_eq!(states(&builder.finish_at(Seconds(4.0))), "a 0-1/0, b 1-2/0, c 2-4/0");
}

#[test]
fn the_report_of_a_long_run_stays_small() {
    let mut builder = Builder::new();
    let progress = builder.variable(ContainerId::ROOT, "Progress", "", Scale::Linear);
    (0..200_000).for_each(|at| builder.sample(progress, Seconds(f64::from(at) / 10.0), f64::from(at % 97)));
    let html = page::report(&page::Report::default(), &builder.finish());
    assert!(html.len() < 200_000 && html.contains(r#""reduced":true"#), "{} bytes", html.len());
}
