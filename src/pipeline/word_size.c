#include "pipeline/word_size.h"

/* The executable is mapped first. Where it cannot be opened, its loader has the same class. */
void word_size_note_binary(struct process *process, const struct binary *binary)
{
    if (!maps_count(&process->maps))
        process->word_size = 0;
    if (!process->word_size && binary->kind == BINARY_FILE && binary->image)
        process->word_size = binary->image->word_size;
}

uint8_t word_size_of_sample(const struct process *process, const struct record *sample)
{
    /* Within exec, the registers can still be the old program's. */
    if (!sample->sample.register_mask || process->is_in_exec)
        return process->word_size;
    return sample->sample.is_32_bit ? 4 : 8;
}
