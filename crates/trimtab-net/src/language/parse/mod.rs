//! A recursive-descent parser.

mod deed;
mod expression;
mod message;
mod statement;

use foldhash::HashMap;

use super::ast::{Name, PREDECLARED, Parameter, Tree};
use super::lex::{self, RESERVED, Token};
use super::source::{Fault, Span, nearest};

const VERSION: &str = "1.5";
const MAX_NESTING: u32 = 100;
const MAX_PARAMETERS: usize = 1000;

type Parsed<T> = Result<T, Fault>;

struct Parser<'a> {
    /// The last one is `End`.
    tokens: Vec<(Token, Span)>,
    next: usize,
    depth: u32,
    names: HashMap<String, Name>,
    /// Counts the constructs so far that make one repetition differ from the next.
    varying: u32,
    tree: Tree,
    warnings: &'a mut Vec<Fault>,
}

pub(super) fn parse(text: &str, warnings: &mut Vec<Fault>) -> Parsed<Tree> {
    let tokens = lex::tokens(text, warnings)?;
    let (names, tree) = Default::default();
    let mut parser = Parser { tokens, next: 0, depth: 0, names, varying: 0, tree, warnings };
    for name in PREDECLARED {
        parser.intern(name);
    }
    while parser.declaration()? {
        parser.eat(".");
    }
    while *parser.peek(0) != Token::End {
        let sentence = parser.sequence()?;
        parser.tree.sentences.push(sentence);
        parser.eat(".");
    }
    Ok(parser.tree)
}

impl Parser<'_> {
    fn token(&self, ahead: usize) -> &(Token, Span) {
        &self.tokens[(self.next + ahead).min(self.tokens.len() - 1)]
    }

    fn peek(&self, ahead: usize) -> &Token {
        &self.token(ahead).0
    }

    fn span(&self) -> Span {
        self.token(0).1
    }

    /// The reserved word or punctuation at a distance, or "" for any other token.
    fn word(&self, ahead: usize) -> &'static str {
        if let Token::Word(word) = self.peek(ahead) { word } else { "" }
    }

    /// Takes all the words of a phrase, or none.
    fn eat(&mut self, phrase: &str) -> bool {
        let matches = phrase.split(' ').enumerate().all(|(ahead, word)| self.word(ahead) == word);
        if matches {
            self.next += phrase.split(' ').count();
        }
        matches
    }

    fn eat_one_of<T: Copy>(&mut self, choices: &[(&str, T)]) -> Option<T> {
        choices.iter().find(|(phrase, _)| self.eat(phrase)).map(|&(_, value)| value)
    }

    fn expect(&mut self, phrase: &str) -> Parsed<()> {
        match phrase.split(' ').find(|word| !self.eat(word)) {
            Some(word) => Err(self.unexpected(&format!("`{word}`"), &format!("`{phrase}` belongs here"))),
            None => Ok(()),
        }
    }

    /// Parses `item` if `phrase` announces it.
    fn after<T>(&mut self, phrase: &str, item: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<Option<T>> {
        if self.eat(phrase) { item(self).map(Some) } else { Ok(None) }
    }

    fn list<T>(&mut self, separator: &str, item: impl Fn(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(separator) {
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn unexpected(&self, wanted: &str, hint: &str) -> Fault {
        let found = match self.peek(0) {
            Token::Word(word) => format!("`{word}`"),
            Token::Name(name) => format!("`{name:.40}`"),
            Token::Number(number) => format!("the number {number}"),
            Token::Text(_) => "a string".to_owned(),
            Token::End => "the end of the program".to_owned(),
        };
        let meant = match self.peek(0) {
            Token::Name(name) => nearest(name, RESERVED.keys().copied()),
            _ => None,
        };
        let hint = meant.map_or_else(|| hint.to_owned(), |word| format!("did you mean `{word}`?"));
        self.span().fault(format!("expected {wanted}, found {found}"), hint)
    }

    fn deepen(&mut self) -> Parsed<()> {
        self.depth += 1;
        if self.depth > MAX_NESTING {
            let message = format!("this is nested more than {MAX_NESTING} deep");
            return Err(self.span().fault(message, "split it into several statements"));
        }
        Ok(())
    }

    fn nested<T>(&mut self, item: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        let depth = self.depth;
        self.deepen()?;
        let parsed = item(self);
        self.depth = depth;
        parsed
    }

    fn intern(&mut self, name: &str) -> Name {
        *self.names.entry(name.to_owned()).or_insert_with(|| {
            self.tree.names.push(name.to_owned());
            Name(self.tree.names.len() as u32 - 1)
        })
    }

    fn at_name(&self) -> bool {
        matches!(self.peek(0), Token::Name(_))
    }

    /// The name of a variable that is being declared.
    fn new_name(&mut self) -> Parsed<Name> {
        let Token::Name(name) = self.peek(0).clone() else {
            return Err(self.unexpected("a variable's name", "a reserved word cannot name a variable"));
        };
        if PREDECLARED.contains(&name.as_str()) {
            return Err(self.span().fault(format!("`{name}` is predeclared"), "choose another name"));
        }
        self.next += 1;
        Ok(self.intern(&name))
    }

    fn at_text(&self) -> bool {
        matches!(self.peek(0), Token::Text(_))
    }

    fn text(&mut self) -> Parsed<String> {
        let Token::Text(text) = self.peek(0).clone() else {
            return Err(self.unexpected("a string", "strings stand between double quotes"));
        };
        self.next += 1;
        Ok(text)
    }

    /// Parses a declaration, if one follows.
    fn declaration(&mut self) -> Parsed<bool> {
        let span = self.span();
        if self.eat("require") {
            self.expect("language version")?;
            let version = self.text()?;
            if version != VERSION {
                let message = format!("the program is written for version {version:?} and runs as {VERSION}");
                self.warnings.push(span.fault(message, "check that it does what you expect"));
            }
        } else if self.eat("the backend") {
            self.expect("declares")?;
            if !self.text()?.trim().is_empty() {
                return Err(no_backend(span, "backend declares"));
            }
        } else if self.at_name() && self.word(1) == "is" {
            self.parameter()?;
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    fn parameter(&mut self) -> Parsed<()> {
        let (span, name) = (self.span(), self.new_name()?);
        self.expect("is")?;
        let description = self.text()?;
        self.expect("and comes from")?;
        let (options, long) = (self.span(), self.text()?);
        self.expect("or")?;
        let short = self.text()?;
        self.expect("with default")?;
        let is_long = long.strip_prefix("--").is_some_and(|rest| {
            !rest.is_empty() && rest.chars().all(|it| it.is_ascii_alphanumeric() || "-_".contains(it))
        });
        if !is_long || !matches!(short.as_bytes(), [b'-', letter] if letter.is_ascii_alphanumeric()) {
            return Err(options.fault("these are not a long and a short option", r#"write "--reps" or "-r""#));
        }
        if self.tree.parameters.iter().any(|other| other.name == name || other.long == long) {
            return Err(span.fault("this variable or option is declared twice", "rename one of them"));
        }
        if self.tree.parameters.len() == MAX_PARAMETERS {
            return Err(span.fault(format!("a program has at most {MAX_PARAMETERS} options"), "use `let`"));
        }
        let default = self.expression()?;
        self.tree.parameters.push(Parameter { name, description, long, short, default });
        Ok(())
    }
}

fn no_backend(span: Span, construct: &str) -> Fault {
    span.fault(
        format!("`{construct}` is not supported, because programs are not compiled to C"),
        "remove it, or write that part as an MPI program and use `trimtab trace record`",
    )
}
