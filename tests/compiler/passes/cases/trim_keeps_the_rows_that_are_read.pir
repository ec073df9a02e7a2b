# passes: trim
function main {
  %x = input f32[9, 4]
  %w = input f32[4, 4]
  %whole = compute f32[9, 4] (i, j) exp(%x[i, j])
  %mixed = compute f32[9, 4] (i, j) sum(k < 9) %whole[i, j] * %whole[k, j]
  %flat = compute f32[36] (i) %mixed[i // 4, i % 4]
  %product = compute f32[9, 4] (i, j) sum(k < 4) %flat[4*i + k] * %w[k, j]
  %row = compute f32[4] (j) %product[2, j] + %mixed[2, j]
  return %row
}
# gives:
# function main {
#   %x = input f32[9, 4]
#   %w = input f32[4, 4]
#   %whole = compute f32[9, 4] (i, j) exp(%x[i, j])
#   %mixed = compute f32[1, 4] (i, j) sum(k < 9) %whole[2, j] * %whole[k, j]
#   %flat = compute f32[4] (i) %mixed[0, i]
#   %product = compute f32[1, 4] (i, j) sum(k < 4) %flat[k] * %w[k, j]
#   %row = compute f32[4] (i) %product[0, i] + %mixed[0, i]
#   return %row
# }
