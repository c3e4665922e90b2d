//! Laying the jobs out, and the selection.

use std::time::{Duration, Instant};

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::{Style, Stylize};
use ratatui::text::Line;
use ratatui::widgets::{Paragraph, Wrap};
use trimtab_runtime::Result;

use super::feed::Sight;
use super::words::{self, COLUMNS, clean};

/// The order in which a narrow terminal loses columns.
const DISPENSABLE: [&str; 6] = ["ID", "GOAL", "SLURM", "TIME", "PHASE", "USER"];
const GAP: usize = 2;
/// A lower terminal has the table alone.
const LEAST_HEIGHT_FOR_DETAIL: u16 = 12;
const STALE: Duration = Duration::from_secs(4);
const PAGE: isize = 10;
const KEYS: [(&[&str], isize); 6] = [
    (&["k", "\x1b[A", "\x1bOA"], -1),
    (&["j", "\x1b[B", "\x1bOB"], 1),
    (&["\x1b[5~"], -PAGE),
    (&["\x1b[6~"], PAGE),
    (&["g", "\x1b[H", "\x1bOH", "\x1b[1~"], isize::MIN),
    (&["G", "\x1b[F", "\x1bOF", "\x1b[4~"], isize::MAX),
];

#[derive(Default)]
pub struct View {
    news: Option<(Result<Sight>, Instant)>,
    selected: usize,
    /// The first job in sight.
    scrolled: usize,
}

/// The heading, and a line for each job.
fn table(sight: &Sight, room: usize) -> Vec<String> {
    let jobs = sight.status.jobs.iter().map(|job| words::row(sight, job));
    let rows: Vec<_> = [COLUMNS.map(String::from)].into_iter().chain(jobs).collect();
    let width_of = |cell: &String| Line::raw(cell).width();
    let widest = |column: usize| rows.iter().map(|row| width_of(&row[column])).max().unwrap_or(0) + GAP;
    let mut shown: Vec<(usize, usize)> = (0..COLUMNS.len()).map(|column| (column, widest(column))).collect();
    if sight.status.jobs.iter().all(|job| job.slurm_job.is_none()) {
        shown.retain(|(column, _)| COLUMNS[*column] != "SLURM");
    }
    for name in DISPENSABLE {
        // The last column has no bound, and is cut instead.
        let needed = |(column, width): &(usize, usize)| match COLUMNS[*column] {
            "SETTING" => (*width).min(16),
            _ => *width,
        };
        if shown.iter().map(needed).sum::<usize>() - GAP > room {
            shown.retain(|(column, _)| COLUMNS[*column] != name);
        }
    }
    let line = |row: &[String; COLUMNS.len()]| {
        let pad = |(column, width): &(usize, usize)| {
            row[*column].clone() + &" ".repeat(width - width_of(&row[*column]))
        };
        shown.iter().map(pad).collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}

/// For a pipe or a file.
pub fn plain(sight: &Sight) -> String {
    let head = [clean(&sight.status.headline()), words::totals(&sight.status)];
    let jobs = if sight.status.jobs.is_empty() { Vec::new() } else { table(sight, usize::MAX) };
    head.into_iter().chain(words::faults(&sight.status)).chain(jobs).collect::<Vec<_>>().join("\n")
}

/// Takes rows off the top of `area`.
fn take(area: &mut Rect, rows: usize) -> Rect {
    let taken = Rect { height: rows.min(area.height.into()) as u16, ..*area };
    (area.y, area.height) = (taken.bottom(), area.height - taken.height);
    taken
}

fn prose(frame: &mut Frame, lines: impl IntoIterator<Item = String>, area: Rect) {
    let lines: Vec<Line> = lines.into_iter().map(Line::from).collect();
    frame.render_widget(Paragraph::new(lines).wrap(Wrap { trim: false }), area);
}

impl View {
    fn sight(&self) -> Option<&Sight> {
        self.news.as_ref()?.0.as_ref().ok()
    }

    /// The selection stays with its job.
    pub fn hear(&mut self, news: Result<Sight>) {
        let id = self.sight().and_then(|sight| Some(sight.status.jobs.get(self.selected)?.id));
        self.news = Some((news, Instant::now()));
        let place =
            self.sight().and_then(|sight| sight.status.jobs.iter().position(|job| Some(job.id) == id));
        self.select(place.unwrap_or(self.selected));
    }

    fn select(&mut self, place: usize) {
        self.selected = place.min(self.sight().map_or(0, |sight| sight.status.jobs.len().saturating_sub(1)));
    }

    /// `false` to quit.
    pub fn press(&mut self, typed: &[u8]) -> bool {
        for rest in (0..typed.len()).map(|start| &typed[start..]) {
            let key =
                KEYS.iter().find(|(forms, _)| forms.iter().any(|form| rest.starts_with(form.as_bytes())));
            self.select(self.selected.saturating_add_signed(key.map_or(0, |(_, step)| *step)));
        }
        !typed.contains(&b'q')
    }

    pub fn draw(&mut self, frame: &mut Frame) {
        let mut area = frame.area();
        let is_roomy = area.height >= LEAST_HEIGHT_FOR_DETAIL;
        if is_roomy {
            area.height -= 1;
            let keys = Line::from("q quits   Up and Down select").dim();
            frame.render_widget(keys, Rect { y: area.bottom(), height: 1, ..area });
        }
        let (sight, heard) = match &self.news {
            None => return prose(frame, ["Asking the agent.".into()], area),
            Some((Err(error), _)) => {
                return prose(frame, ["Waiting for an agent.".into(), clean(&error.to_string())], area);
            }
            Some((Ok(sight), heard)) => (sight, heard.elapsed()),
        };
        let status = &sight.status;
        let mut head = vec![match heard < STALE {
            true => Line::from(clean(&status.headline())).bold(),
            false => Line::from(format!("The agent has been silent for {} s.", heard.as_secs())).reversed(),
        }];
        if is_roomy {
            head.push(words::totals(status).into());
            head.push(Line::from(words::faults(status).unwrap_or_default()).bold());
        }
        head.into_iter().for_each(|line| frame.render_widget(line, take(&mut area, 1)));
        let Some(job) = status.jobs.get(self.selected) else {
            let whose = if trimtab_host::is_root() { "" } else { " of yours" };
            return prose(frame, [format!("No job{whose} is being tuned.")], area);
        };

        let lines = table(sight, area.width.into());
        let room = usize::from(if is_roomy { area.height * 3 / 5 } else { area.height }).saturating_sub(1);
        self.scrolled = self.scrolled.min(status.jobs.len().saturating_sub(room)).min(self.selected);
        self.scrolled = self.scrolled.max((self.selected + 1).saturating_sub(room));
        frame.render_widget(Line::raw(&lines[0]).bold().underlined(), take(&mut area, 1));
        for (place, line) in lines[1..].iter().enumerate().skip(self.scrolled).take(room) {
            let style = if place == self.selected { Style::new().reversed() } else { Style::new() };
            frame.render_widget(Line::raw(line).style(style), take(&mut area, 1));
        }
        if is_roomy {
            let place = format!("{} of {}", self.selected + 1, status.jobs.len());
            let place = if status.jobs.len() > room { place } else { String::new() };
            frame.render_widget(Line::from(place).dim().right_aligned(), take(&mut area, 1));
            let mut detail = words::detail(sight, job).into_iter();
            frame.render_widget(Line::from(detail.next().unwrap_or_default()).bold(), take(&mut area, 1));
            prose(frame, detail, area);
        }
    }
}

#[cfg(test)]
mod tests {
    use ratatui::Terminal;
    use ratatui::backend::TestBackend;
    use serde_json::{Value, json};

    use super::*;

    const HOSTILE: &str = "\x1b[2J\u{9b}\n\u{202e}日本";

    fn sight(ids: impl Iterator<Item = u32>) -> Sight {
        let job = |id| {
            json!({
                "id": id, "name": format!("job{id}{HOSTILE}"), "uid": 7, "origin": "user", "goal": "time",
                "observe": false, "tasks": 1, "started_unix_s": 0, "decisions": {},
                "streams": [{ "disk": HOSTILE, "access": "read", "pattern": "scan", "untuned_kib": 128, "kib": 512 }],
                "latest": { "time_s": 1, "subject": HOSTILE, "action": "try", "text": HOSTILE },
            })
        };
        let totals = trimtab_runtime::agent::status::Totals::default();
        let jobs: Vec<Value> = ids.map(job).collect();
        let status = json!({ "node": HOSTILE, "enabled": true, "jobs": jobs, "totals": totals, "metrics_error": HOSTILE });
        Sight { status: serde_json::from_value(status).unwrap(), names: Default::default(), unix_s: 3725 }
    }

    fn screen(view: &mut View, width: u16, height: u16) -> String {
        let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
        let drawn = terminal.draw(|frame| view.draw(frame)).unwrap();
        drawn.buffer.content.iter().map(|cell| cell.symbol()).collect()
    }

    #[test]
    fn any_size_is_drawn_with_the_selection_in_sight_and_no_control_character() {
        let mut view = View::default();
        view.hear(Ok(sight(0..30)));
        view.press(b"G");
        for (width, height) in
            [0, 1, 2, 3, 11, 12, 13, 40, 200].into_iter().flat_map(|w| (0..15).map(move |h| (w, h)))
        {
            let shown = screen(&mut view, width, height);
            assert!(!shown.contains(['\x1b', '\u{9b}', '\n', '\u{202e}']), "{shown:?}");
            assert!(width < 11 || height < 3 || shown.contains("job29"), "{width} by {height}: {shown}");
        }
        let printed = plain(&sight(0..1));
        assert!(printed.contains("job0?[2J???日本  time  1:02:05  scan"), "{printed}");
        assert!(
            !printed.contains(['\x1b', '\u{9b}', '\u{202e}']) && printed.lines().count() == 5,
            "{printed}"
        );
    }

    #[test]
    fn the_selection_follows_its_job() {
        let mut view = View::default();
        view.hear(Ok(sight(0..30)));
        for (keys, place) in
            [("k", 0), ("j\x1b[B\x1bOB", 3), ("\x1b[6~", 13), ("Gj", 29), ("\x1b[Hj\x1b[", 1), ("jjj", 4)]
        {
            assert!(view.press(keys.as_bytes()));
            assert_eq!(view.selected, place, "{keys:?}");
        }
        view.hear(Ok(sight(2..30)));
        assert!(screen(&mut view, 100, 24).contains("tuner 4 "));
        view.hear(Ok(sight(40..42)));
        assert!(screen(&mut view, 100, 24).contains("tuner 41"));
        assert!(!view.press(b"q"));
    }
}
