//! The one place where training fans out. Loading and predicting never come here, so they start no threads.

use trimtab_pool::prelude::*;

/// The results of `work(0)` to `work(count - 1)`, in that order.
pub(crate) fn map<T: Send>(count: usize, work: &(dyn Fn(usize) -> T + Sync)) -> Vec<T> {
    (0..count).into_par_iter().map(work).collect()
}

#[cfg(test)]
mod tests {
    use trimtab_pool::Pool;

    use crate::samples::blobs;
    use crate::{Algorithm, Model, Recipe};

    #[test]
    fn the_number_of_workers_does_not_change_a_model() {
        let data = blobs(90, 5, 4, 1);
        let train = |workers| {
            Pool::new(workers).run(|_| Model::train(&data, &Recipe::new(Algorithm::RandomForest)).unwrap())
        };
        assert_eq!(train(1), train(4));
    }
}
