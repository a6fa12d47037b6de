//! Our own parsers against texts made of their syntax's pieces. None may panic, and each has a law to keep.

use std::fmt::Display;
use std::path::Path;
use std::str::FromStr;

use proptest::prelude::*;

use crate::base::shell::{self, Script};
use crate::base::syntax::{self, JsonObject};
use crate::delegate::review::verdict::Verdict;
use crate::harness::hook::Payload;
use crate::harness::hook::rule::Rule;
use crate::model::filter::Pattern;
use crate::model::id::{Id, InnerPath, folder_name};
use crate::model::reference::SpaceRef;
use crate::model::url::{GitRef, GitUrl};
use crate::space::document::Document;
use crate::space::{hooks, secrets, servers};

/// Pieces are given with `¦` between them. Every text may also have line ends and characters of each width.
fn text_of(pieces: &'static str) -> impl Strategy<Value = String> {
    let pieces: Vec<&str> = pieces
        .split('¦')
        .chain([" ", "\n", "\r", "\0", "é", "\u{feff}", "😀", "a"])
        .collect();
    prop::collection::vec(prop::sample::select(pieces), 0..14).prop_map(|pieces| pieces.concat())
}

fn survives_printing<T: FromStr + Display + PartialEq>(text: &str) -> bool {
    text.parse::<T>().ok().is_none_or(|value| {
        value
            .to_string()
            .parse::<T>()
            .is_ok_and(|again| again == value)
    })
}

proptest! {
    #![proptest_config(crate::base::properties::seeded())]

    #[test]
    fn references(text in text_of("project:¦path:¦builtin:¦git:¦a@¦@¦/¦^¦~¦>=¦<¦-¦||¦1¦0¦.¦x¦*¦+¦v¦1.2.3¦18446744073709551615")) {
        for reference in [format!("space:{text}"), format!("space:a@{text}")] {
            prop_assert!(survives_printing::<SpaceRef>(&reference));
        }
    }

    #[test]
    fn names(text in text_of("..¦.¦/¦\\¦-¦A¦İ¦skill:¦hook¦:¦*")) {
        prop_assert!(Id::derive(&text).as_str().parse::<Id>().is_ok());
        prop_assert!(survives_printing::<Pattern>(&text) && survives_printing::<GitRef>(&text));
        prop_assert!(survives_printing::<InnerPath>(&text));
        prop_assert_eq!(InnerPath::new(Path::new(&folder_name(&text))).map(|path| path.iter().count()), Some(1));
    }

    #[test]
    fn urls(scheme in "(https|HTTP|ssh|file|ext)://|", text in text_of("u:SECRET@¦@¦:¦/¦-¦::¦?¦#¦[¦://¦host")) {
        let typed = format!("{scheme}{text}");
        prop_assert!(survives_printing::<GitUrl>(&typed));
        if let Ok(url) = typed.parse::<GitUrl>() {
            prop_assert!(!url.as_str().starts_with('-'));
            let has_login = !scheme.is_empty() && text.starts_with("u:SECRET@") && text.matches("SECRET").count() == 1;
            prop_assert!(!has_login || !url.redact(&typed).contains("SECRET"));
        }
    }

    #[test]
    fn command_lines(text in text_of("\"¦'¦`¦$(¦(¦)¦\\¦<<¦>¦&¦;¦|¦#¦sh -c ¦eval ¦sudo ¦-u¦find -exec ¦A=1¦${R}¦$R¦Bash(¦*")) {
        let line = format!("mv a b\n{text}");
        for line in [shell::protect_variable(&line, "R"), line] {
            prop_assert_eq!(&Script::parse(&line).commands[0], &["mv", "a", "b"]);
        }
        prop_assert!(text.contains(Rule::parse(&text).tool));
    }

    #[test]
    fn placeholders(text in text_of("${¦}¦:-¦$¦A¦sk-01234567890123456789¦--token¦=¦://¦@¦: ¦?¦Bearer ")) {
        prop_assert_eq!(&servers::expand(&text, |_| None::<&str>), &text);
        let words: Vec<&str> = text.split(' ').collect();
        prop_assert!(secrets::in_words(&words).iter().all(|(_, secret)| !secret.is_empty() && text.contains(secret)));
    }

    #[test]
    fn frontmatter(text in text_of("---\n¦---¦name: ¦description: ¦- ¦  ¦[¦{¦\"¦'¦>¦|¦&a ¦*a¦!¦#¦: ¦\u{85}¦\u{7f}¦\u{2028}")) {
        let rendered = Document::parse(&format!("---\n{text}\n---\n")).make_skill("n").render();
        let again = Document::parse(&rendered);
        prop_assert!(again.is_skill("n") && again.frontmatter == crate::space::document::Frontmatter::Valid, "{rendered:?}");
    }

    #[test]
    fn patches(text in text_of("*** ¦Add File: ¦Update File: ¦Move to: ¦\n+¦\n-¦../")) {
        let payload = Payload { tool_input: Some(text.into()), ..Payload::default() };
        prop_assert!(!payload.patch_calls().is_empty());
    }

    #[test]
    fn errors_name_their_file(text in text_of("{¦}¦[¦]¦\"¦:¦,¦=¦\"hooks\":¦\"verdict\":¦\"Stop\":¦\n<<<<<<<¦\u{a0}¦//¦1")) {
        let file = Path::new("the-file");
        let errors = [
            syntax::toml::<JsonObject>(file, &text).err(),
            syntax::jsonc::<JsonObject>(file, &text).err().map(crate::Error::without_snippet),
            hooks::from_json(file, file, &text).err(),
            servers::parse(file, &text).err(),
        ];
        for error in errors.iter().flatten() {
            let mut shown = String::new();
            miette::GraphicalReportHandler::new().render_report(&mut shown, error).unwrap();
            prop_assert!(shown.contains("the-file"));
        }
        prop_assert!(Verdict::find(&text).is_err());
    }
}
