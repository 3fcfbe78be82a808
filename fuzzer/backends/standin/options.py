"""The launch options of today's triton-ascend, for a Triton that lacks some. They change no result."""

from typing import Any

_NAMES = """add_auto_scheduling auto_blockify_size auto_tile_and_bind_subblock auto_vectorize_v2_max_fused_ops_num
    bisheng_options code_motion compile_mode compile_on_910_95 disable_auto_inject_block_sync disable_fma
    disable_size_align_for_cast disable_tightly_coupled_buffer_reuse enable_auto_bind_sub_block enable_auto_blockify
    enable_auto_vectorize_v2 enable_bishengir_simt_optimization enable_buffer_insert_optimization
    enable_cce_vf_auto_sync enable_cce_vf_remove_membar enable_costmodel_backend enable_cross_if_fusion
    enable_cube_block_merge enable_drop_unit_dims enable_dynamic_cv_pipeline enable_flatten enable_graph_optimize
    enable_hivm_auto_cv_balance enable_linearize enable_mask_fallback_conversion enable_mixed_cv enable_nd2nz_on_vector
    enable_persistent enable_preload enable_select_analysis enable_simt_reorder_instruction enable_sync_block_lock
    enable_ub_refine_opt enable_ubuf_saving enable_vf_fusion enable_vf_operand_substitution enable_warp_specialization
    force_simt_only force_simt_template graph_optimize_emit_remarks graph_optimize_max_rewrites_per_function
    graph_optimize_rule_mask graph_optimize_ub_capacity_bytes grid_num_tiles has_auto_blockify_blacklist_op
    hfusion_enable_multiple_consumer_fusion inject_barrier_all inject_block_all inter_cache_num intra_cache_num
    launch_cooperative_grid limit_auto_multi_buffer_buffer limit_auto_multi_buffer_of_local_buffer
    limit_auto_multi_buffer_only_for_local_buffer load_cache_num mix_mode multibuffer num_buffers_warp_spec
    num_consumer_groups ops_reorder optimize_dynamic_offset optimize_epilogue parallel_mode plan_memory_strategy
    prevec_max_fused_ops_num reg_dec_producer reg_inc_consumer set_workspace_multibuffer shared_mem_dynamic_size
    simt_stack_limit storage_align superblock_factor sync_solver tile_mix_cube_loop tile_mix_vector_loop unit_flag
    use_bytecode vf_fusion_mode vf_merge_level"""


class WithCurrentOptions:
    """For Triton's back end. The JIT accepts the names that it finds on the options."""

    def parse_options(self, given: dict[str, Any]) -> Any:
        options = super().parse_options(given)  # type: ignore[misc]
        for name in (given.keys() & _NAMES.split()) - vars(options).keys():
            object.__setattr__(options, name, given[name])
        return options
