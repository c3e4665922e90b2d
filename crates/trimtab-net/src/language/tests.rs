use super::*;
use crate::op::Action;
use crate::plan::Plan;

fn job(text: &str, tasks: u32) -> Result<Job, Error> {
    Program::parse("test", text)?.job(tasks, &[])
}

/// The peers and sizes of a task's sends.
fn sends(text: &str, tasks: u32, task: Task) -> Vec<(Task, u64)> {
    let send = |op: Result<crate::op::Op, Error>| match op.unwrap().action {
        Action::Send(message) | Action::Isend(message) => Some((message.peer, message.bytes)),
        _ => None,
    };
    job(text, tasks).unwrap().ops(task).filter_map(send).collect()
}

#[test]
fn expressions_have_the_values_that_the_manual_defines() {
    let truths = [
        "2K + 1E2 + 3rd = 2151",
        "2**3**2 = 512 /\\ -2**2 = -4 /\\ 7 - abs(-2) = 5",
        "-9 mod 4 = 3 /\\ 9 mod -4 = 1 /\\ 8 << -1 = 4 /\\ 6 xor 3 = 5",
        "-7/2 = -4 /\\ -7/-2 = 3 /\\ 7/2 + 1/2 = 3 /\\ real(7/2 + 1/2) = 4",
        "(1 if 3 is even otherwise 2 if 3 divides 9 otherwise 3) = 2",
        "1 = 1 \\/ 1/0 = 1",
        "bits(255) = 8 /\\ root(3, 63) = 3 /\\ factor10(-678) = -600 /\\ log10(999) = 2",
        "tree_parent(9, 3) = 2 /\\ tree_child(2, 1) = 6",
        "knomial_parent(7, 2, 8) = 3 /\\ knomial_children(0, 3, 9) = 4 /\\ knomial_child(1, 1, 3, 9) = 7",
        "mesh_neighbor((3*, 2), 0, (-1, 1)) = 5 /\\ mesh_neighbor((3), 0, (-1)) = -1",
        "mesh_distance((5*, 2), 0, 9) = 2 /\\ mesh_coordinate((3, 2), 4, 1) = 1",
        "1E15 is in {0, 5, ..., 1E18} /\\ 7 is not in {0, 5, ..., 20}, {8} /\\ 2 is in [1, 3]",
    ];
    for truth in truths {
        let text = format!("if {truth} then task 0 sends a message to task 1");
        assert_eq!(sends(&text, 2, 0), [(1, 0)], "{truth}");
    }
}

#[test]
fn ranges_follow_their_pattern() {
    let cases: [(&str, &[u64]); 10] = [
        ("{3, ..., 1}, {9}", &[3, 2, 1, 9]),
        ("{1, 4, ..., 9}", &[1, 4, 7]),
        ("{5, 6, ..., 1}", &[]),
        ("{1, 3, 9, ..., 81}", &[1, 3, 9, 27, 81]),
        ("{20, 10, 5, ..., 0}", &[20, 10, 5, 2, 1, 0]),
        ("{8, 12, 18, ..., 41}", &[8, 12, 18, 27, 41]),
        ("{8, 12, 18, ..., 40}", &[8, 12, 18, 27]),
        ("{10, 15, 23, ..., 60}", &[10, 15, 23, 35, 53]),
        ("{27, 18, 12, ..., 0}", &[27, 18, 12, 8, 5, 4, 2]),
        ("{i*j for each i in {1, 2} for each j in {i, ..., 3} where j is odd}", &[1, 3, 6]),
    ];
    for (range, sizes) in cases {
        let text = format!("for each n in {range} task 0 sends an n-byte message to task 1");
        assert_eq!(sends(&text, 2, 0), sizes.iter().map(|&size| (1, size)).collect::<Vec<_>>(), "{range}");
    }
}

#[test]
fn tasks_agree_on_random_tasks_and_processors() {
    let text = "for 20 repetitions { all tasks are assigned to a random processor then
        let t be a random task other than 0 while task 0 sends a message to task t }";
    let plan = Plan::of(&job(text, 5).unwrap()).unwrap();
    assert_eq!(plan.problems(), None);
    assert!(plan.traffic.len() > 5);
    assert_eq!(
        sends("task 0 is assigned to processor 2 then task 0 sends a message to task 2", 3, 2),
        [(0, 0)]
    );
}

#[test]
fn many_tasks_find_their_senders() {
    let text = "for each d in {1, 7} { all tasks t asynchronously send a t byte message to task (t+d) mod 40
        then all tasks await completion }";
    let plan = Plan::of(&job(text, 40).unwrap()).unwrap();
    assert_eq!((plan.problems(), plan.traffic.len(), plan.traffic[&(39, 6)]), (None, 80, (1, 39)));
}

#[test]
fn huge_loops_are_unrolled_lazily() {
    let job =
        job("for each i in {1, ..., 1E17} for 1E17 repetitions task 0 sends 1E17 messages to task 1", 2);
    assert_eq!(job.as_ref().unwrap().ops(1).take(5).flatten().count(), 5);
    assert!(Plan::of(&job.unwrap()).unwrap_err().to_string().contains("operations"));
}

#[test]
fn repetitions_that_are_alike_are_planned_once() {
    let plan = |text: &str| Plan::of(&job(text, 2).unwrap());
    let shifts = "for each i in {0, 4, ..., 1E6} for 1000 repetitions {
        task 0 sends 5 8 byte i byte misaligned messages to task 1 then task 0 logs i as \"I\" }";
    assert_eq!(plan(shifts).unwrap().traffic[&(0, 1)], (250_001 * 5000, 250_001 * 40_000));
    assert!(crate::plan::ensure_unrollable(&job(shifts, 2).unwrap()).is_err());
    assert_eq!(
        plan("for 1E12 repetitions all tasks t send a message to task 1-t").unwrap().deadlock.len(),
        2
    );

    let loose = "task 0 sends 6 messages to unsuspecting task 1 then
        for each i in {1, ..., COUNT} task 1 receives a message from task 0";
    assert_eq!(plan(&loose.replace("COUNT", "6")).unwrap().problems(), None);
    assert_eq!(plan(&loose.replace("COUNT", "4")).unwrap().unmatched[0].count, 2);
    let refusal = plan(&loose.replace("COUNT", "1E12")).unwrap_err().to_string();
    assert!(refusal.contains("more than 100000000 operations"), "{refusal}");
}

#[test]
fn each_task_takes_its_own_branch() {
    let text = "if my task = 0 then task 0 sends a 4 byte message to task 1
        otherwise if my task = 1 then task 1 receives a 4 byte message from task 0
        otherwise all tasks send a 9 byte message to unsuspecting task 0";
    let each = [0, 1, 2].map(|task| sends(text, 3, task));
    assert_eq!(each, [vec![(1, 4)], vec![], vec![(0, 9)]]);
}

#[test]
fn solved_and_shared_sets_are_those_that_trying_finds() {
    type Truth = fn(u32, u32, u32) -> bool;
    let cases: [(&str, Truth); 7] = [
        ("t = s + d", |s, t, d| t == s + d),
        ("s - d = t \\/ t = 2*s", |s, t, d| s == t + d || t == 2 * s),
        ("s > 0 /\\ t = 30/s /\\ t is odd", |s, t, _| s > 0 && t == 30 / s && t % 2 == 1),
        ("t is in {s, s + 7, ..., 1E9}, {d}", |s, t, d| t >= s && (t - s) % 7 == 0 || t == d),
        ("t is in {t - d, s}", |s, t, _| t == s),
        ("t = t*d", |_, t, d| t == t * d),
        ("t mod 9 = (s + d) mod 9", |s, t, d| t % 9 == (s + d) % 9),
    ];
    for (condition, truth) in cases {
        let text = format!(
            "for each d in {{1, 3}} let some be tasks u such that u <> d while task group some asynchronously sends
             a d byte message to tasks t such that {}",
            condition.replace("is ", "IS ").replace('s', "some")
        );
        let mut expected = std::collections::BTreeMap::new();
        for (d, s, t) in [1, 3].into_iter().flat_map(|d| (0..1600).map(move |it| (d, it / 40, it % 40))) {
            if s != d && truth(s, t, d) {
                let total: &mut (u64, u128) = expected.entry((s, t)).or_default();
                *total = (total.0 + 1, total.1 + u128::from(d));
            }
        }
        let plan = Plan::of(&job(&text, 40).unwrap()).unwrap();
        assert_eq!((plan.problems(), plan.traffic), (None, expected), "{condition}");
    }
}

#[test]
fn the_program_of_features_uses_every_reserved_word() {
    let text = include_str!("features.ncptl");
    let tokens = lex::tokens(text, &mut Vec::new()).unwrap();
    let is_used = |word| tokens.iter().any(|(token, _)| *token == lex::Token::Word(word));
    let unused: Vec<_> = lex::RESERVED.values().filter(|&&word| !is_used(word)).collect();
    assert!(unused.is_empty(), "{unused:?}");
}

#[test]
fn errors_point_at_their_cause() {
    let shown = job("let size be 1 while\n  task 0 outputs sise", 2).unwrap_err().to_string();
    let expected = "test:2:18: `sise` is not declared here\n 2 |   task 0 outputs sise\n   |                  ^\n   = hint: did you mean `size`?";
    assert_eq!(shown, expected);
    let cases = [
        ("task 0 sendz a message to task 1".to_owned(), "did you mean `send"),
        ("task 0 backend executes \"f()\"".to_owned(), "not supported"),
        ("task random_uniform(0, 2) synchronizes".to_owned(), "disagree"),
        ("if my task = 0 then for 1 second task 0 synchronizes".to_owned(), "put the `if` inside"),
        ("task my task synchronizes".to_owned(), "condition of an `if`"),
        ("task 0 outputs 99999999999999999999".to_owned(), "too large"),
        ("task 0 outputs \"".to_owned(), "never ends"),
        ("{".repeat(10_000), "nested more than 100"),
        (format!("task {}", "(".repeat(10_000)), "nested more than 100"),
    ];
    for (text, cause) in cases {
        let shown = job(&text, 2).unwrap_err().to_string();
        assert!(shown.contains(cause), "{shown}");
    }
}

#[test]
fn mangled_programs_give_a_schedule_or_a_placed_error() {
    let extra =
        "( ) { } , ... - ** / mod 0 -1 9223372036854775807 \" é \\ if otherwise root( mesh_neighbor(( reduce";
    let texts = library::PROGRAMS.map(|(_, text)| text.split_inclusive([' ', '\n']).collect::<Vec<_>>());
    let words: Vec<&str> =
        texts.iter().flatten().copied().chain(extra.split_inclusive(' ').cycle().take(400)).collect();
    let (mut random, mut accepted) = (fastrand::Rng::with_seed(7), 0);
    for _ in 0..2000 {
        let mut text = texts[random.usize(..texts.len())].clone();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..text.len());
            text.splice(
                at..at + random.usize(..2),
                random.bool().then(|| words[random.usize(..words.len())]),
            );
        }
        let text = text.concat();
        match job(&text, 4) {
            Ok(job) => accepted += schedule::Schedule::new(&job, 1).limited_to(200).flatten().count().min(1),
            Err(Error::Program(it)) => {
                assert!((1..=text.lines().count() + 1).contains(&(it.line as usize)), "{it}")
            }
            Err(other) => panic!("{other}"),
        }
    }
    assert!(accepted > 100, "{accepted}");
}
