//! `roost locate`.

use serde_json::{Value, json};

use crate::harness::*;

async fn first_file(world: &World, report: &str) -> Value {
    world.write("report", report);
    world.json(&["locate", "report", "--repo=project"]).await.value()["files"][0].take()
}

#[tokio::test]
async fn frames_from_other_machines_find_their_files() {
    let paths = [
        "api/cart/views.py",
        "api/user/views.py",
        "api/copy.py",
        "web/src/cart.ts",
        "web/src/menu.js",
        "jvm/com/shop/cart/Item.java",
        "jvm/com/shop/menu/Item.java",
    ];
    let world = World::of(&paths.map(|path| (path, ""))).await;
    for (frame, expected) in [
        (json!({ "filename": "/usr/src/app/cart/views.py" }), paths[0]),
        (json!({ "abs_path": "C:\\deploy\\api\\user\\views.py" }), paths[1]),
        (json!({ "filename": "webpack://shop/./src/cart.ts?a1b2" }), paths[3]),
        (json!({ "filename": "/app/dist/cart.js" }), paths[3]),
        (json!({ "filename": "https://cdn.example.com/static/menu.js?v=3" }), paths[4]),
        (json!({ "filename": "Item.java", "module": "com.shop.menu.Item$1" }), paths[6]),
    ] {
        let library = json!({ "filename": "/usr/lib/python3.11/copy.py" });
        let event = json!({ "event_id": "1", "exception": [{ "type": "Error", "stacktrace": { "frames": [frame, library] } }] });
        assert_eq!(first_file(&world, &event.to_string()).await, expected);
    }
    for (pasted, expected) in [
        (
            "Traceback (most recent call last):\r\n  File \"/a/cart/views.py\", line 3, in a\r\n  File \"/a/user/views.py\", line 9, in b\r\n",
            paths[1],
        ),
        ("TypeError: no\n    at open (/app/src/menu.js:3:1)\n    at run (/app/src/cart.ts:9:1)", paths[4]),
        ("java.lang.Error\n\tat com.shop.cart.Item.total(Item.java:12)", paths[5]),
    ] {
        assert_eq!(first_file(&world, pasted).await, expected);
    }
}

#[tokio::test]
async fn without_a_trace_words_and_symbols_decide_and_the_index_follows_new_commits() {
    let world = World::of(&[
        ("app/a.py", "def send_receipt(order):\n    mailer.deliver(order)\n"),
        ("app/b.js", "function roundTotal(sum) { return Math.round(sum); }\n"),
        ("app/c.js", "show(roundTotal(1), roundTotal(2));\n"),
        ("tests/test_receipts.py", "receipts receipt sent twice\n"),
    ])
    .await;
    assert_eq!(first_file(&world, "Customers get their receipts twice").await, "app/a.py");
    assert_eq!(first_file(&world, "roundTotal() loses cents").await, "app/b.js");

    world.repository.git(&["mv", "app/a.py", "app/d.py"]);
    world.repository.commit(&[]);
    world.write("report", "Customers get their receipts twice");
    assert_eq!(world.json(&["locate", "report", "--repo=project"]).await.value(), json!({ "files": ["app/d.py"] }));
    assert_eq!(world.roost(&["locate", "Nothing matches here", "--repo=project"]).await.code, 1);
}
