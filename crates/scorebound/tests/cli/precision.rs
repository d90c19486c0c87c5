//! Looser products, emulated by rounding their operands on the CPU.

use crate::sandbox::{Sandbox, number, repository};

#[test]
fn looser_products_are_asked_for_recorded_and_spare_the_noisy_image() {
    let sandbox = Sandbox::new();
    sandbox.copy(&repository().join("checkpoints/fashion-elbo"), "model");
    let words = "eval model --bounds --samples 4 --steps 64 --backend cpu";
    let exact = sandbox.json(&format!("{words} --out exact"));
    assert!(exact["settings"].get("precision").is_none() && exact.get("cpu_agreement").is_none());

    // With the first and last layer rounded too, the ELBO would fall by about 2 and 100 nats. Rounding also moves
    // the samples, and their r₀ and ELBO alike, so the ELBO is measured from r₀.
    for (precision, most) in [("tf32", 0.5), ("bf16", 20.0)] {
        let rounded = sandbox.json(&format!("{words} --precision {precision}"));
        let shift = (number(&rounded["bias_bound"]) - number(&exact["bias_bound"])).abs();
        assert!((1e-4..most).contains(&shift), "{precision}: {shift}");
        assert_eq!(rounded["settings"]["precision"], precision);
        assert!(rounded["notes"].to_string().contains(precision));
        assert!(number(&rounded["cpu_agreement"]["noise"]) > 1e-4 && rounded["cpu_agreement"]["batch_size"] == 4);
    }
    sandbox.fails(&format!("{words} --precision tf32 --out exact"), 1, "precision");
    sandbox.fails("eval datasets/two-peaks.toml --bounds --precision tf32", 2, "--precision only goes with a network");
}
