//! Covariance matrices and their factors, which PCA and discriminant analysis rest on.

use crate::matrix::{Matrix, add_scaled, dot};

/// The mean of `row * row^T` over rows that are already centred.
pub(crate) fn covariance(centred: &Matrix) -> Matrix {
    let mut sums = Matrix::zeros(centred.width, centred.width);
    let share = 1.0 / centred.height().max(1) as f64;
    for row in centred.rows() {
        for (index, value) in row.iter().enumerate() {
            add_scaled(sums.row_mut(index), value * share, row);
        }
    }
    sums
}

/// The lower triangular matrix that gives rows of this covariance, plus `ridge` on its diagonal, unit
/// covariance: the inverse of its Cholesky factor.
pub(crate) fn whitener(covariance: &Matrix, ridge: f64) -> Matrix {
    let size = covariance.width;
    let mut inverse = Matrix::zeros(size, size);
    for at in 0..size {
        // This row of the Cholesky factor, left of the diagonal.
        let factor: Vec<f64> = (0..at).map(|earlier| dot(inverse.row(earlier), covariance.row(at))).collect();
        let pivot = (covariance.row(at)[at] - dot(&factor, &factor) + ridge).max(ridge).sqrt();
        let mut row = vec![0.0; size];
        row[at] = 1.0 / pivot;
        inverse
            .rows()
            .zip(&factor)
            .for_each(|(earlier, weight)| add_scaled(&mut row, -weight / pivot, earlier));
        inverse.row_mut(at).copy_from_slice(&row);
    }
    inverse
}

/// Eigenvalues and unit eigenvectors of a covariance matrix, greatest first, by Jacobi rotations.
pub(crate) fn eigen(mut matrix: Matrix) -> Vec<(f64, Vec<f64>)> {
    const MAX_SWEEPS: usize = 30;
    let size = matrix.width;
    let mut vectors = Matrix::zeros(size, size);
    (0..size).for_each(|index| vectors.row_mut(index)[index] = 1.0);
    let negligible = 1e-13 * dot(&matrix.values, &matrix.values).sqrt();
    for _ in 0..MAX_SWEEPS {
        let mut settled = true;
        for (p, q) in (0..size).flat_map(|p| (p + 1..size).map(move |q| (p, q))) {
            let off_diagonal = matrix.row(p)[q];
            if off_diagonal.abs() <= negligible {
                continue;
            }
            settled = false;
            let theta = (matrix.row(q)[q] - matrix.row(p)[p]) / (2.0 * off_diagonal);
            let tangent = theta.signum() / (theta.abs() + theta.hypot(1.0));
            let cosine = 1.0 / tangent.hypot(1.0);
            let rotate = |values: &mut [f64], a: usize, b: usize| {
                (values[a], values[b]) =
                    (cosine * (values[a] - tangent * values[b]), cosine * (tangent * values[a] + values[b]));
            };
            for k in 0..size {
                rotate(&mut matrix.values, p * size + k, q * size + k);
                rotate(&mut vectors.values, p * size + k, q * size + k);
            }
            (0..size).for_each(|k| rotate(matrix.row_mut(k), p, q));
        }
        if settled {
            break;
        }
    }
    let mut pairs: Vec<_> =
        (0..size).map(|at| (matrix.row(at)[at].max(0.0), vectors.row(at).to_vec())).collect();
    pairs.sort_by(|a, b| b.0.total_cmp(&a.0));
    pairs
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whitened_rows_have_unit_covariance() {
        let rows =
            Matrix { width: 3, values: vec![1.0, 2.0, 0.5, -2.0, -3.0, 1.0, 0.5, 3.0, -4.0, 0.5, -2.0, 2.5] };
        let lower = whitener(&covariance(&rows), 1e-12);
        let white = covariance(&Matrix::from_rows(3, rows.rows().map(|row| lower.times(row))));
        assert!(
            white.values.iter().enumerate().all(|(at, value)| (value - f64::from(at % 4 == 0)).abs() < 1e-8)
        );
    }

    #[test]
    fn eigenvectors_are_only_stretched() {
        let matrix = Matrix { width: 3, values: vec![2.0, -1.0, 0.0, -1.0, 2.0, -1.0, 0.0, -1.0, 2.0] };
        let expected = [2.0 + 2f64.sqrt(), 2.0, 2.0 - 2f64.sqrt()];
        for ((value, vector), expected) in eigen(matrix.clone()).into_iter().zip(expected) {
            assert!((value - expected).abs() < 1e-10);
            assert!((dot(&vector, &vector) - 1.0).abs() < 1e-10);
            assert!(matrix.times(&vector).iter().zip(&vector).all(|(a, b)| (a - value * b).abs() < 1e-10));
        }
    }
}
