# passes: form-dispatches
function main {
  %x = input f32[n, 256]
  %w = parameter i8[256, 256]
  %e = compute f32[n, 256] (i, j) exp(%x[i, j])
  %y = compute f32[n, 256] (i, j) sum(k < 256) %e[i, k] * f32(%w[k, j])
  return %y
}
# gives:
# function main {
#   symbol n
#   %x = input f32[n, 256]
#   %w = parameter i8[256, 256]
#   dispatch {
#     %e = compute f32[n, 256] (i, j) exp(%x[i, j])
#   }
#   dispatch {
#     %y = compute f32[n, 256] (i, j) sum(k < 256) %e[i, k] * f32(%w[k, j])
#   }
#   return %y
# }
