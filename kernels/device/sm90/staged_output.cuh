// A warp's rows of a forward tile's output, on their way through its own buffer to TMA, which also
// clips them. The buffer may hold only a piece; the others wait in registers.
#pragma once

#include "forward_buffers.cuh"

namespace fab
{

class StagedOutput
{
  public:
    struct Target {
        OutputTile buffer;
        const fab_tensor_map &map;
        const Work &w;
        int query;
    };

    // Rounds `out`, which is then free, and sends the first piece. Calls sent() once that has gone.
    template <class Sent>
    FAB_DEVICE void begin(const Target &to, const Fragment<HEAD_DIM_V> &out,
                          const float (&scale)[2], Sent sent)
    {
        FAB_UNROLL
        for (int i = 0; i < PIECES; i++) {
            pieces[i].fill([&](int group, int half) {
                const float(&x)[4] = out.x[i * OutputTile::COLUMNS / 8 + group];
                return pack_result(x[2 * half] * scale[half], x[2 * half + 1] * scale[half]);
            });
            if (i == 0) {
                send(to, 0);
                sent();
            }
        }
    }

    FAB_DEVICE void end(const Target &to)
    {
        FAB_UNROLL
        for (int i = 1; i < PIECES; i++)
            send(to, i);
    }

  private:
    static constexpr int PIECES = SPLITS ? 1 : HEAD_DIM_V / OutputTile::COLUMNS;

    PackedFragment<OutputTile::COLUMNS> pieces[PIECES];

    FAB_DEVICE void send(const Target &to, int i) const
    {
        await_store_buffers();
        __syncwarp();
        store_rows(to.buffer, 0, pieces[i]);
        publish_to_async_units();
        __syncwarp();
        if (lane_id() == 0) {
            Box::queries(to.map, to.w.sequence, to.w.head, to.query, FAB_WARP_ROWS)
                .from(i * OutputTile::COLUMNS)
                .store(to.buffer);
            commit_stores();
        }
    }
};

} // namespace fab
