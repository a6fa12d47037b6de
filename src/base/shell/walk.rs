//! Follows a command line's syntax tree to every simple command and redirection.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Instant;

use brush_parser::ast::{
    AndOrList, Assignment, AssignmentName, AssignmentValue, Command, CommandPrefixOrSuffixItem,
    CompoundCommand, CompoundList, ExtendedTestExpr, IoFileRedirectKind, IoFileRedirectTarget,
    IoRedirect, Pipeline, PipelineOperator, Program, RedirectList, SimpleCommand,
};

use super::grammar;
use super::script::{
    Effect, FileUse, MAX_DEPTH, Script, TIME_LIMIT, past_limit, too_deep, too_slow,
};
use super::search::Search;
use crate::base::error::{ErrorKind, Result};

/// How much text the expansions of one line may produce in all.
const MAX_EXPANDED_BYTES: usize = 16 << 20;
/// How many possible working folders are followed at a time.
const MAX_FOLDERS: usize = 16;

/// Stands for the file of a process substitution, `<(...)`.
pub(super) const SUBSTITUTED_FILE: &str = "/dev/fd/63";

/// The methods that visit a command take the text on its stdin, and return the text that it
/// prints. Both are empty unless the line itself spells them out, as in `echo text | sh`.
pub(super) struct Walker {
    pub script: Script,
    /// The variables that the line has set. That of a loop has several values.
    pub variables: HashMap<String, Vec<String>>,
    /// The folders that the shell may be in by now. There are several, because a `cd` may fail.
    pub folders: Vec<PathBuf>,
    /// What the process substitutions of the current command print.
    pub substituted: String,
    /// The files that `{}` stands for, which are those of the latest `find`.
    pub last_find: Option<Search>,
    depth: usize,
    expanded_bytes: usize,
    started: Instant,
}

impl Walker {
    pub fn read(line: &str) -> Result<Script> {
        let mut walker = Self {
            script: Script::default(),
            variables: HashMap::new(),
            folders: vec![PathBuf::new()],
            substituted: String::new(),
            last_find: None,
            depth: 0,
            expanded_bytes: 0,
            started: Instant::now(),
        };
        walker.source(line, "")?;
        Ok(walker.script)
    }

    /// Counts text against the limits of size and time.
    pub fn spend(&mut self, bytes: usize) -> Result<()> {
        self.expanded_bytes += bytes;
        if self.expanded_bytes > MAX_EXPANDED_BYTES {
            let mebibytes = MAX_EXPANDED_BYTES >> 20;
            return Err(past_limit(&format!("expands to over {mebibytes} MiB")));
        }
        if self.started.elapsed() > TIME_LIMIT {
            return Err(too_slow());
        }
        Ok(())
    }

    pub fn nested<T>(&mut self, visit: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth == MAX_DEPTH {
            return Err(too_deep());
        }
        self.depth += 1;
        let outcome = visit(self);
        self.depth -= 1;
        outcome
    }

    /// Visits something that runs in another process, whose `cd` does not last.
    pub fn in_child<T>(&mut self, visit: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let folders = self.folders.clone();
        let outcome = visit(self);
        self.folders = folders;
        outcome
    }

    pub fn change_folder(&mut self, target: &str) {
        for folder in &mut self.folders {
            *folder = joined(folder, target);
        }
    }

    fn may_also_be_in(&mut self, folders: &[PathBuf]) {
        for folder in folders {
            if !self.folders.contains(folder) {
                self.folders.push(folder.clone());
            }
        }
        // The first folder is where every `cd` has worked, and the last where none has.
        if self.folders.len() > MAX_FOLDERS {
            self.folders.drain(MAX_FOLDERS - 1..self.folders.len() - 1);
        }
    }

    pub fn use_file(&mut self, effect: Effect, word: &str) -> Result<()> {
        if word.is_empty() {
            return Ok(());
        }
        for folder in self.folders.clone() {
            let path = joined(&folder, word);
            self.spend(path.as_os_str().len())?;
            self.script.files.push(FileUse { effect, path });
        }
        Ok(())
    }

    /// Visits a text that a shell runs.
    pub fn source(&mut self, text: &str, stdin: &str) -> Result<String> {
        self.spend(text.len())?;
        self.program(&grammar::parse(text)?, stdin)
    }

    fn program(&mut self, program: &Program, stdin: &str) -> Result<String> {
        let mut printed = String::new();
        for list in &program.complete_commands {
            printed += &self.list(list, stdin)?;
        }
        Ok(printed)
    }

    fn list(&mut self, list: &CompoundList, stdin: &str) -> Result<String> {
        let mut printed = String::new();
        for item in &list.0 {
            printed += &self.nested(|walker| walker.and_or(&item.0, stdin))?;
        }
        Ok(printed)
    }

    /// A `cd` is sure to have worked only for as long as `&&` follows it.
    fn and_or(&mut self, chain: &AndOrList, stdin: &str) -> Result<String> {
        let mut printed = String::new();
        let mut earlier_folders = Vec::new();
        for (operator, pipeline) in chain {
            if matches!(operator, PipelineOperator::Or) {
                self.may_also_be_in(&earlier_folders);
            }
            if !earlier_folders.starts_with(&self.folders) {
                earlier_folders.splice(0..0, self.folders.clone());
            }
            printed += &self.pipeline(pipeline, stdin)?;
        }
        self.may_also_be_in(&earlier_folders);
        Ok(printed)
    }

    fn pipeline(&mut self, pipeline: &Pipeline, stdin: &str) -> Result<String> {
        if let [command] = &pipeline.seq[..] {
            return self.command(command, stdin);
        }
        let mut piped = stdin.to_owned();
        for command in &pipeline.seq {
            piped = self.in_child(|walker| walker.command(command, &piped))?;
        }
        Ok(piped)
    }

    fn command(&mut self, command: &Command, stdin: &str) -> Result<String> {
        self.spend(stdin.len())?;
        let mut stdin = stdin.to_owned();
        match command {
            Command::Simple(simple) => self.simple(simple, stdin),
            Command::Compound(compound, redirects) => {
                self.redirects(redirects.as_ref(), &mut stdin)?;
                self.compound(compound, &stdin)
            }
            // A function that is defined is taken to be called.
            Command::Function(function) => {
                self.redirects(function.body.1.as_ref(), &mut stdin)?;
                self.compound(&function.body.0, &stdin)
            }
            Command::ExtendedTest(test, redirects) => {
                self.redirects(redirects.as_ref(), &mut stdin)?;
                self.test(&test.expr)?;
                Ok(String::new())
            }
        }
    }

    fn compound(&mut self, compound: &CompoundCommand, stdin: &str) -> Result<String> {
        let mut lists = Vec::new();
        match compound {
            CompoundCommand::Arithmetic(arithmetic) => {
                return self.double_parentheses(&arithmetic.expr.value, stdin);
            }
            CompoundCommand::Subshell(subshell) => {
                return self.in_child(|walker| walker.list(&subshell.list, stdin));
            }
            CompoundCommand::Coprocess(coprocess) => {
                return self.nested(|walker| walker.command(&coprocess.body, ""));
            }
            CompoundCommand::BraceGroup(group) => lists.push(&group.list),
            CompoundCommand::ArithmeticForClause(clause) => {
                let parts = [&clause.initializer, &clause.condition, &clause.updater];
                for part in parts.into_iter().flatten() {
                    self.expand_text(&part.value)?;
                }
                lists.push(&clause.body.list);
            }
            CompoundCommand::ForClause(clause) => {
                let mut values = Vec::new();
                for word in clause.values.iter().flatten() {
                    values.extend(self.expand_word(&word.value)?);
                }
                self.variables.insert(clause.variable_name.clone(), values);
                lists.push(&clause.body.list);
            }
            CompoundCommand::CaseClause(clause) => {
                self.expand_word(&clause.value.value)?;
                for case in &clause.cases {
                    for pattern in &case.patterns {
                        self.expand_word(&pattern.value)?;
                    }
                    lists.extend(&case.cmd);
                }
            }
            CompoundCommand::IfClause(clause) => {
                lists.extend([&clause.condition, &clause.then]);
                for branch in clause.elses.iter().flatten() {
                    lists.extend(&branch.condition);
                    lists.push(&branch.body);
                }
            }
            CompoundCommand::WhileClause(clause) | CompoundCommand::UntilClause(clause) => {
                lists.extend([&clause.0, &clause.1.list]);
            }
        }
        let mut printed = String::new();
        for list in lists {
            printed += &self.list(list, stdin)?;
        }
        Ok(printed)
    }

    /// `((x))` is arithmetic to Bash, and two subshells to dash. So the text is read as commands
    /// too, if it can be.
    fn double_parentheses(&mut self, text: &str, stdin: &str) -> Result<String> {
        match grammar::parse(text) {
            Ok(program) => self.in_child(|walker| walker.program(&program, stdin)),
            Err(error) if error.kind() == ErrorKind::LimitExceeded => Err(error),
            Err(_) => {
                self.expand_text(text)?;
                Ok(String::new())
            }
        }
    }

    fn test(&mut self, test: &ExtendedTestExpr) -> Result<()> {
        let mut remaining = vec![test];
        while let Some(test) = remaining.pop() {
            match test {
                ExtendedTestExpr::And(left, right) | ExtendedTestExpr::Or(left, right) => {
                    remaining.extend([&**right, &**left]);
                }
                ExtendedTestExpr::Not(inner) | ExtendedTestExpr::Parenthesized(inner) => {
                    remaining.push(inner);
                }
                ExtendedTestExpr::UnaryTest(_, word) => {
                    self.expand_word(&word.value)?;
                }
                ExtendedTestExpr::BinaryTest(_, left, right) => {
                    self.expand_word(&left.value)?;
                    self.expand_word(&right.value)?;
                }
            }
        }
        Ok(())
    }

    fn simple(&mut self, command: &SimpleCommand, mut stdin: String) -> Result<String> {
        let mut words = Vec::new();
        for item in command.prefix.iter().flat_map(|prefix| &prefix.0) {
            match item {
                CommandPrefixOrSuffixItem::AssignmentWord(assignment, _) => {
                    self.assign(assignment)?;
                }
                _ => self.item(item, &mut words, &mut stdin)?,
            }
        }
        if let Some(name) = &command.word_or_name {
            words.extend(self.expand_word(&name.value)?);
        }
        for item in command.suffix.iter().flat_map(|suffix| &suffix.0) {
            self.item(item, &mut words, &mut stdin)?;
        }
        self.run(&words, &stdin)
    }

    fn assign(&mut self, assignment: &Assignment) -> Result<()> {
        let mut values = Vec::new();
        match &assignment.value {
            AssignmentValue::Scalar(word) => values.push(self.expand_word(&word.value)?.join(" ")),
            AssignmentValue::Array(elements) => {
                for (key, word) in elements {
                    if let Some(key) = key {
                        self.expand_text(&key.value)?;
                    }
                    values.extend(self.expand_word(&word.value)?);
                }
            }
        }
        match &assignment.name {
            AssignmentName::VariableName(name) if assignment.append => {
                self.variables
                    .entry(name.clone())
                    .or_default()
                    .extend(values);
            }
            AssignmentName::VariableName(name) => {
                self.variables.insert(name.clone(), values);
            }
            AssignmentName::ArrayElementName(_, index) => {
                self.expand_text(index)?;
            }
        }
        Ok(())
    }

    fn item(
        &mut self,
        item: &CommandPrefixOrSuffixItem,
        words: &mut Vec<String>,
        stdin: &mut String,
    ) -> Result<()> {
        match item {
            CommandPrefixOrSuffixItem::IoRedirect(redirect) => self.redirect(redirect, stdin)?,
            CommandPrefixOrSuffixItem::Word(word)
            | CommandPrefixOrSuffixItem::AssignmentWord(_, word) => {
                words.extend(self.expand_word(&word.value)?);
            }
            // The tokenizer leaves a process substitution in its word.
            CommandPrefixOrSuffixItem::ProcessSubstitution(..) => {}
        }
        *stdin += &std::mem::take(&mut self.substituted);
        Ok(())
    }

    fn redirects(&mut self, redirects: Option<&RedirectList>, stdin: &mut String) -> Result<()> {
        for redirect in redirects.iter().flat_map(|list| &list.0) {
            self.redirect(redirect, stdin)?;
        }
        Ok(())
    }

    fn redirect(&mut self, redirect: &IoRedirect, stdin: &mut String) -> Result<()> {
        match redirect {
            IoRedirect::HereDocument(_, document) if document.requires_expansion => {
                *stdin += &self.expand_text(&document.doc.value)?;
            }
            IoRedirect::HereDocument(_, document) => *stdin += &document.doc.value,
            IoRedirect::HereString(_, word) => {
                *stdin += &self.expand_word(&word.value)?.join(" ");
                stdin.push('\n');
            }
            IoRedirect::OutputAndError(word, _) => {
                self.redirect_file(&IoFileRedirectKind::Write, &word.value)?;
            }
            IoRedirect::File(_, kind, target) => match target {
                IoFileRedirectTarget::Filename(word) | IoFileRedirectTarget::Duplicate(word) => {
                    self.redirect_file(kind, &word.value)?;
                }
                IoFileRedirectTarget::ProcessSubstitution(..) | IoFileRedirectTarget::Fd(_) => {}
            },
        }
        *stdin += &std::mem::take(&mut self.substituted);
        Ok(())
    }

    fn redirect_file(&mut self, kind: &IoFileRedirectKind, word: &str) -> Result<()> {
        for file in self.expand_word(word)? {
            if file == SUBSTITUTED_FILE {
                continue;
            }
            let is_descriptor = file.chars().all(|c| c.is_ascii_digit() || c == '-');
            let effects: &[Effect] = match kind {
                IoFileRedirectKind::Read => &[Effect::Read],
                IoFileRedirectKind::ReadAndWrite => &[Effect::Read, Effect::Write],
                IoFileRedirectKind::DuplicateInput => &[],
                // `>&2` copies a descriptor, but `>&name` writes a file.
                IoFileRedirectKind::DuplicateOutput if is_descriptor => &[],
                _ => &[Effect::Write],
            };
            for effect in effects {
                self.use_file(*effect, &file)?;
            }
        }
        Ok(())
    }
}

/// The path that `word` names in `folder`.
pub(super) fn joined(folder: &Path, word: &str) -> PathBuf {
    for here in ["$PWD", "${PWD}", "~+"] {
        if let Ok(inner) = Path::new(word).strip_prefix(here) {
            return folder.join(inner);
        }
    }
    if word.starts_with(['~', '$']) {
        return word.into();
    }
    folder.join(word)
}
