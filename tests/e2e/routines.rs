//! Routines that people edit, and `replay --update`.

use crate::replay::replay;
use crate::support::*;

#[test]
fn edited_routines_work_and_update_keeps_the_edits() {
    let sandbox = Sandbox::new();
    // As an editor on Windows saves it, with the keys in an order of the author's own.
    let routine = concat!(
        "\u{feff}# my notes\r\n",
        "steps:\r\n",
        "- expect:\r\n",
        "    text: You take the ${ITEM}.\r\n",
        "  arguments:\r\n",
        "    item: ${ITEM}  # the light\r\n",
        "  call: take\r\n",
        "\r\n",
        "- state: {world.energy: 19}\r\n",
        "  call: go\r\n",
        "  arguments: {direction: down}\r\n",
        "# the end\r\n",
        "variables: {ITEM: lamp}\r\n",
    );
    std::fs::write(sandbox.path("r.yaml"), routine).unwrap();
    assert_has(
        &replay(&sandbox, 0, &["r.yaml"], "game", &[]),
        &["2 matched"],
    );

    let tiring = [("FIXTURE_ENERGY", "2")];
    assert_has(
        &replay(&sandbox, 1, &["r.yaml"], "game", &tiring),
        &["state.world.energy: 19 → 18"],
    );

    replay(&sandbox, 0, &["r.yaml", "--update"], "game", &tiring);
    replay(&sandbox, 0, &["r.yaml"], "game", &tiring);
    assert_has(
        &std::fs::read_to_string(sandbox.path("r.yaml")).unwrap(),
        &[
            "# my notes\r\n",
            "${ITEM}  # the light",
            "world.energy: 18",
            "# the end",
        ],
    );

    for (wrong, right, line) in [
        ("  call: go", "  cal: go", "line 10"),
        ("{direction: down}", "{direction: ${WAY}}", "line 11"),
        ("  call: take", "  phase: a", "line 3"),
    ] {
        std::fs::write(sandbox.path("r.yaml"), routine.replace(wrong, right)).unwrap();
        assert_has(
            &replay(&sandbox, 2, &["r.yaml"], "game", &[]),
            &["r.yaml", line],
        );
    }

    sandbox.play(&[]);
    for (file, env) in [
        ("state.json", &tiring[..]),
        (
            "text.jsonl",
            &[("FIXTURE_TREASURE", "5"), ("FIXTURE_TAP", "off")],
        ),
        ("all.yaml", &[("FIXTURE_TREASURE", "5")]),
    ] {
        sandbox.text(&["export", "-o", file]);
        replay(&sandbox, 1, &[file], "game", env);
        replay(&sandbox, 0, &[file, "--update"], "game", env);
        replay(&sandbox, 0, &[file], "game", env);
    }
}

#[test]
fn a_routine_checks_only_what_it_lists_and_has_variables_in_its_answers() {
    let sandbox = Sandbox::new();
    let routine = r#"
variables: {ROOT: here}
steps:
  - call: refuse
    expect: {error: {code: -32602}}
  - call: roots
    answers: {roots/list: [{roots: [{uri: "file:///${ROOT}/$${x}"}]}]}
    expect: {text: '[{"uri":"file:///here/$${x}"}]'}
"#;
    std::fs::write(sandbox.path("r.yaml"), routine).unwrap();
    assert_has(
        &replay(&sandbox, 0, &["r.yaml", "-y"], "stdio", &[]),
        &["2 matched"],
    );
}

#[test]
fn update_writes_neither_a_variables_value_nor_what_an_export_masked() {
    let sandbox = Sandbox::new();
    let read = |name| std::fs::read_to_string(sandbox.path(name)).unwrap();
    let routine = r#"variables: {WORD: usual}
steps:
  - call: echo
    arguments: {word: "${WORD}"}
    expect: {text: old}
"#;
    std::fs::write(sandbox.path("r.yaml"), routine).unwrap();
    replay(
        &sandbox,
        0,
        &["r.yaml", "-y", "--update", "--set", "WORD=hunter2"],
        "stdio",
        &[],
    );
    assert!(!read("r.yaml").contains("hunter2"));

    replay(&sandbox, 0, &["r.yaml", "-y"], "stdio", &[]);

    sandbox.text(&[
        "export",
        &sandbox.play(&[]),
        "--redact",
        "/You see/",
        "-o",
        "shared.json",
    ]);
    let update = |code, rules| {
        replay(
            &sandbox,
            code,
            &["shared.json", "--update"],
            "game",
            &[("FIXTURE_ENERGY", "2"), ("MCP_TRACE_REDACT", rules)],
        )
    };
    assert_has(&update(2, "on"), &["was not updated", "MCP_TRACE_REDACT"]);

    update(0, "/You see/");
    assert!(!read("shared.json").contains("You see"));
}
