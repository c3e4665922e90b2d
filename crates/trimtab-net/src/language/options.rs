//! A program's command line: its own options and the standard ones.

use std::fmt::Write;

use super::eval::{Evaluator, Scope};
use super::lex::number_prefix;
use super::source::nearest;
use super::{Error, Program};

/// The long and short forms of the options that every program takes, and their help.
const STANDARD: [(&str, &str, &str); 4] = [
    ("--comment", "-C", "A comment for the log, or @FILE or !COMMAND for its lines; may be repeated"),
    ("--logfile", "-L", "The logs' name, where %p is the task and %r a run number; empty for no logs"),
    ("--no-trap", "-N", "Accepted and ignored, since no signal is trapped"),
    ("--seed", "-S", "The seed of the random numbers"),
];

#[derive(Clone, Debug, Default)]
pub(crate) struct Options {
    /// The value of each of the program's parameters.
    pub values: Vec<i64>,
    pub comments: Vec<String>,
    pub log_template: Option<String>,
    pub seed: Option<u64>,
}

fn number(option: &str, text: &str) -> Result<i64, Error> {
    let (sign, digits) =
        text.strip_prefix('-').map_or((1, text.trim_start_matches('+')), |digits| (-1, digits));
    match number_prefix(digits) {
        Some((value, length)) if length == digits.len() => Ok(sign * value),
        _ => Err(Error::Argument(format!(
            "{option} takes a whole number such as 100, 64K or 1E6, not {text:?}"
        ))),
    }
}

impl Program {
    fn option_forms(&self) -> Vec<(&str, &str)> {
        let own = self.tree.parameters.iter().map(|it| (it.long.as_str(), it.short.as_str()));
        own.chain(STANDARD.map(|(long, short, _)| (long, short))).collect()
    }

    pub(super) fn options(&self, tasks: u32, arguments: &[String]) -> Result<Options, Error> {
        let forms = self.option_forms();
        let (mut options, mut given) = (Options::default(), vec![None; self.tree.parameters.len()]);
        let mut arguments = arguments.iter();
        while let Some(argument) = arguments.next() {
            let (option, attached) = match argument.split_at_checked(2) {
                Some(("--", _)) => {
                    argument.split_once('=').map_or((&**argument, None), |(it, value)| (it, Some(value)))
                }
                Some((short, value)) if short.starts_with('-') && !value.is_empty() => {
                    (short, Some(value.strip_prefix('=').unwrap_or(value)))
                }
                _ => (&**argument, None),
            };
            let Some(index) = forms.iter().position(|&(long, short)| option == long || option == short)
            else {
                let meant = nearest(option, forms.iter().map(|form| form.0));
                let hint =
                    meant.map_or("`-- --help` lists its options".into(), |it| format!("did you mean {it}?"));
                return Err(Error::Argument(format!("{} has no option {option}; {hint}", self.source.name)));
            };
            let value = attached.or_else(|| arguments.next().map(String::as_str));
            let value = value.ok_or_else(|| Error::Argument(format!("{option} needs a value")))?;
            match (given.get_mut(index), forms[index].0) {
                (Some(own), _) => *own = Some(number(option, value)?),
                (None, "--comment") => options.comments.push(value.to_owned()),
                (None, "--logfile") => options.log_template = Some(value.to_owned()),
                (None, "--seed") => options.seed = Some(number(option, value)? as u64),
                (None, _) => {}
            }
        }
        let mut evaluator =
            Evaluator::new(Scope { tasks, variables: Vec::new(), mapping: Default::default() }, 0);
        for (parameter, given) in self.tree.parameters.iter().zip(given) {
            let value = given.map_or_else(|| evaluator.integer(&parameter.default), Ok);
            let value = value.map_err(|fault| self.source.error(fault))?;
            evaluator.scope.variables.push((parameter.name, value));
            options.values.push(value);
        }
        Ok(options)
    }

    /// The program's help, if `arguments` ask for it.
    pub fn help(&self, tasks: u32, arguments: &[String]) -> Result<Option<String>, Error> {
        let forms = self.option_forms();
        let is_taken =
            |argument: &str| forms.iter().any(|&(long, short)| argument == long || argument == short);
        if !arguments
            .iter()
            .any(|it| ["--help", "--usage", "-?", "-h"].contains(&it.as_str()) && !is_taken(it))
        {
            return Ok(None);
        }
        let own = self.tree.parameters.iter().zip(self.options(tasks, &[])?.values).map(|(it, default)| {
            (
                format!("{}, {}=<number>", it.short, it.long),
                format!("{} [default: {default}]", it.description),
            )
        });
        let standard = STANDARD.map(|(long, short, help)| {
            let kind = if long == "--seed" { "number" } else { "string" };
            (format!("{short}, {long}=<{kind}>"), help.to_owned())
        });
        let rows: Vec<_> =
            own.chain(standard).chain([("-?, --help".into(), "Show this help".into())]).collect();
        let width = rows.iter().map(|(forms, _)| forms.len()).max().unwrap_or(0).min(40);
        let mut help = format!("Usage: trimtab net run {} -- [OPTION...]\n", self.source.name);
        for (forms, text) in rows {
            let _ = writeln!(help, "  {forms:width$}  {text}");
        }
        Ok(Some(help))
    }
}
